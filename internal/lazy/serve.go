package lazy

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net"
	"time"

	"cocoon-macos/internal/nbd"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/state"
)

const (
	// ReadTimeout is how long a read waits for its data. It then fails, and QEMU pauses the guest.
	ReadTimeout = 10 * time.Second
	// maxOffer is far above what the largest manifest and config give.
	maxOffer = 64 * size.MiB
)

// listen serves the clients and the QEMUs until ctx ends.
func (f *fetcher) listen(ctx context.Context) error {
	if err := f.serveSocket(ctx, state.NBDSocket, f.serveQEMU); err != nil {
		return err
	}
	return f.serveSocket(ctx, state.FetcherSocket, f.serveClient)
}

func (f *fetcher) serveSocket(ctx context.Context, name state.DownloadFile, serve func(context.Context, net.Conn) error) error {
	file, err := state.ListenSocket(f.store.folder(f.key).Path(name))
	if err != nil {
		return err
	}
	defer file.Close()
	listener, err := net.FileListener(file)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	f.tasks.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			f.tasks.Go(func() { f.serveOne(ctx, conn, serve) })
		}
	})
	return nil
}

func (f *fetcher) serveOne(ctx context.Context, conn net.Conn, serve func(context.Context, net.Conn) error) {
	defer conn.Close()
	if !f.addClient() {
		return
	}
	defer f.removeClient()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err := serve(ctx, conn); err != nil && ctx.Err() == nil {
		slog.Debug("a client's connection has failed: " + err.Error())
	}
}

// serveClient reads an Offer, and then sends each new Status until the client leaves.
func (f *fetcher) serveClient(ctx context.Context, conn net.Conn) error {
	var offer Offer
	if err := json.NewDecoder(io.LimitReader(conn, maxOffer)).Decode(&offer); err != nil {
		return err
	}
	changed := f.changed.Next()
	first := f.accept(offer)
	out := json.NewEncoder(conn)
	if err := out.Encode(first); err != nil {
		return err
	}
	left := make(chan struct{})
	f.tasks.Go(func() {
		_, _ = io.Copy(io.Discard, conn)
		close(left)
	})
	for sent := first.Status; ; {
		select {
		case <-changed:
		case <-left:
			return nil
		case <-ctx.Done():
			return nil
		}
		changed = f.changed.Next()
		if status := f.currentStatus(); status != sent {
			sent = status
			if err := out.Encode(status); err != nil {
				return err
			}
		}
	}
}

func (f *fetcher) serveQEMU(ctx context.Context, conn net.Conn) error {
	for {
		changed := f.changed.Next()
		status := f.currentStatus()
		if status.DiskSize > 0 {
			break
		}
		if status.Finished { // it was stored before this process began, and the supervisor moves QEMU to it
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil
		}
	}
	read := func(reading context.Context, p []byte, offset int64) error { return f.read(ctx, reading, p, offset) }
	return nbd.Export{Size: f.layer.Index.Size, Read: read}.Serve(ctx, conn)
}

// read serves one read of QEMU's, for as long as reading lasts. If that fails, the download is stalled until its data has come.
func (f *fetcher) read(ctx, reading context.Context, p []byte, offset int64) error {
	bounded, cancel := context.WithTimeout(reading, ReadTimeout)
	defer cancel()
	_, err := f.file.ReadAt(bounded, p, offset)
	if err == nil || reading.Err() != nil {
		return err
	}
	length := int64(len(p))
	f.countOverdue(1)
	f.tasks.Go(func() {
		_ = f.file.Await(ctx, offset, length) // after an error, the guest's next try shows it again
		f.countOverdue(-1)
	})
	return err
}

func (f *fetcher) countOverdue(change int) {
	f.update(func(status *Status) {
		f.overdue += change
		status.Stalled = f.overdue > 0
	})
}

func (f *fetcher) currentStatus() Status {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.status
}

// addClient reports false once the fetcher has decided to end.
func (f *fetcher) addClient() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.ending {
		f.clients++
	}
	return !f.ending
}

func (f *fetcher) removeClient() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.clients--
	f.changed.Raise()
}

func (f *fetcher) hasClients() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.clients > 0
}

// awaitLastClient returns once no client is left, and takes no new one after that.
func (f *fetcher) awaitLastClient(ctx context.Context) {
	for {
		changed := f.changed.Next()
		f.mu.Lock()
		f.ending = f.clients == 0
		ending := f.ending
		f.mu.Unlock()
		if ending {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}
