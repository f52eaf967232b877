package lazy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"time"

	"cocoon-macos/internal/download"
	"cocoon-macos/internal/logfile"
	"cocoon-macos/internal/process"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/wait"
)

// Command is the hidden command of the cocoon-macos binary that takes a Key and calls Main.
const Command = "fetch"

const (
	// connectTimeout bounds the wait for a fetcher's first answer.
	connectTimeout = time.Minute
	connectPoll    = 2 * time.Millisecond
	// maxLaunches is how many fetchers may end at once before a client gives up.
	maxLaunches = 5
)

// ErrEnded means that a download no longer exists. Its layer is stored, or nothing needed it any more.
var ErrEnded = errors.New("the download has ended")

// greeting is a fetcher's answer to an Offer. Each later message is a Status.
type greeting struct {
	Status
	Origins []Origin `json:"origins"`
}

// Conn is a connection to a fetcher, which goes on serving NBD for as long as it has one.
type Conn struct {
	Status Status // the latest
	// Origins are all that the fetcher knew, with their logins, for the client to offer to its successor.
	Origins []Origin

	socket   net.Conn
	messages *json.Decoder
}

// Close ends the connection, and not the download.
func (c *Conn) Close() { _ = c.socket.Close() }

// Next waits for the next Status. After an error the connection is of no more use.
func (c *Conn) Next(ctx context.Context) error {
	var next Status
	if err := receive(ctx, c, &next); err != nil {
		return err
	}
	c.Status = next
	return nil
}

func receive[T Status | greeting](ctx context.Context, c *Conn, message *T) error {
	defer context.AfterFunc(ctx, c.Close)()
	err := c.messages.Decode(message)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// Connect reaches a download's fetcher. It starts one if there is none, and so also retries a download that has failed.
func (s *Store) Connect(ctx context.Context, key Key, offer Offer) (conn *Conn, err error) {
	err = wait.Within(ctx, connectTimeout, "the fetcher of the image did not answer", func(ctx context.Context) error {
		var child process.ID
		for launches := 0; ; {
			if conn, err = s.dial(ctx, key, offer); err == nil || ctx.Err() != nil {
				return err
			}
			if !s.Has(key) {
				return ErrEnded
			}
			if !child.Alive() && !s.dir.Held(fetcherLock(key)) {
				if launches++; launches > maxLaunches {
					return s.whyNoFetcher(key)
				}
				if child, err = s.launch(key); err != nil && s.Has(key) {
					return fmt.Errorf("cannot start the fetcher of the image: %w", err)
				}
			}
			if err := wait.Sleep(ctx, connectPoll); err != nil {
				return err
			}
		}
	})
	return conn, err
}

func (s *Store) whyNoFetcher(key Key) error {
	if failure := s.Failure(key); failure != "" {
		return errors.New(failure)
	}
	return fmt.Errorf("the fetcher of the image ends as it starts; see %s", s.folder(key).Path(state.DownloadLog))
}

func (s *Store) dial(ctx context.Context, key Key, offer Offer) (*Conn, error) {
	socket, err := state.DialSocket(ctx, s.folder(key).Path(state.FetcherSocket))
	if err != nil {
		return nil, err
	}
	conn := &Conn{socket: socket, messages: json.NewDecoder(socket)}
	defer context.AfterFunc(ctx, conn.Close)()
	var answer greeting
	err = json.NewEncoder(socket).Encode(offer)
	if err == nil {
		err = receive(ctx, conn, &answer)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	conn.Status = answer.Status
	conn.Origins = answer.Origins
	return conn, nil
}

// launch starts a fetcher, which ends at once if another has come first.
func (s *Store) launch(key Key) (process.ID, error) {
	path := s.folder(key).Path(state.DownloadLog)
	_ = logfile.Cut(path) // a long log is no reason to fail
	log, err := logfile.Append(path)
	if err != nil {
		return process.ID{}, err
	}
	defer log.Close()
	cmd := process.Detached(s.Executable, Command, "--state-dir", s.dir.Root(), string(key))
	cmd.Stderr = log
	if err := cmd.Start(); err != nil {
		return process.ID{}, err
	}
	id, _ := process.Identify(cmd.Process.Pid) // it is there until waited for
	go func() { _ = cmd.Wait() }()             // leaves no zombie in a server
	return id, nil
}

func fetcherLock(key Key) string { return "fetcher-" + string(key) }

// Open is Connect that returns once QEMU can use the layer. It fails with ErrEnded if that is stored.
func (s *Store) Open(ctx context.Context, key Key) (*Conn, error) {
	return s.open(ctx, key, Offer{})
}

func (s *Store) open(ctx context.Context, key Key, offer Offer) (*Conn, error) {
	conn, err := s.follow(ctx, key, offer, func(int64) {}, func(status Status) bool { return status.DiskSize > 0 || status.Finished })
	if err == nil && conn.Status.Finished {
		conn.Close()
		return nil, ErrEnded
	}
	return conn, err
}

// Begin is Open for a pull, which needs no connection. It returns the size of the layer's disk, or 0 if the layer is stored.
// It fails with download.ErrNoRanges if the download can only go from start to end.
func (s *Store) Begin(ctx context.Context, key Key, offer Offer) (diskSize int64, err error) {
	conn, err := s.open(ctx, key, offer)
	if errors.Is(err, ErrEnded) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	conn.Close()
	if conn.Status.NoRanges {
		return 0, download.ErrNoRanges
	}
	return conn.Status.DiskSize, nil
}

// Resume gives a fetcher to each of the layers that is still downloading.
func (s *Store) Resume(ctx context.Context, keys Keys) error {
	for _, key := range s.Partial(keys) {
		conn, err := s.Connect(ctx, key, Offer{})
		if err == nil {
			conn.Close()
		} else if !errors.Is(err, ErrEnded) {
			return err
		}
	}
	return nil
}
