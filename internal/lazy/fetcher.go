package lazy

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"syscall"
	"time"

	"cocoon-macos/internal/download"
	"cocoon-macos/internal/process"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/wait"
)

const (
	// lonelyPatience is how long a fetcher without clients goes on while nothing arrives.
	lonelyPatience = 10 * time.Minute
	lonelyPoll     = time.Second
)

// errInterrupted ends a fetcher and leaves its download for a later one.
var errInterrupted = errors.New("the download is interrupted")

// fetcher is the process that downloads and serves one layer.
type fetcher struct {
	store *Store
	key   Key
	layer Layer
	self  process.ID
	tasks sync.WaitGroup

	file       *download.OnDemand
	changed    wait.Broadcast // the status or the clients
	offered    wait.Signal    // a client has come
	isVerified bool           // the whole file

	mu       sync.Mutex
	status   Status
	recorded statusRecord // in the status file
	origins  []Origin
	early    []download.Run      // until file is open
	guests   map[process.ID]bool // the QEMUs that supervisors have named
	clients  int
	ending   bool // it takes no more clients
	overdue  int  // reads that have failed, and whose data is still missing
}

// Main is the fetcher process that Connect starts. It returns once the layer is stored and no client is left.
func (s *Store) Main(ctx context.Context, key Key) error {
	if !key.Valid() {
		return fmt.Errorf("%.80q is not the key of a download", key)
	}
	process.DropInherited(syscall.Stderr + 1)
	syscall.Umask(0o077)
	lock, err := s.dir.TryLock(fetcherLock(key))
	if errors.Is(err, state.ErrBusy) {
		return nil
	}
	if err != nil {
		return err
	}
	defer lock.Unlock()
	f := &fetcher{store: s, key: key, origins: s.readOrigins(key), offered: wait.NewSignal(), guests: map[process.ID]bool{}}
	if f.self, err = process.Identify(os.Getpid()); err != nil {
		return err
	}
	err = f.run(ctx)
	if errors.Is(err, errInterrupted) || ctx.Err() != nil {
		return nil
	}
	return err
}

func (f *fetcher) run(ctx context.Context) (err error) {
	defer f.closeFile()
	defer f.tasks.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	f.update(func(*Status) {}) // forgets the last fetcher's failure
	if err := f.listen(ctx); err != nil {
		return err
	}
	f.tasks.Go(func() { stop(f.watchInterest(ctx)) })

	err = f.download(ctx)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err != nil {
		f.update(func(status *Status) { *status = Status{Failure: err.Error()} })
		// The clients hear it first, since the next fetcher would forget it.
		telling, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		f.awaitLastClient(telling)
		return err
	}
	f.update(func(status *Status) { *status = Status{DiskSize: status.DiskSize, Finished: true} })
	f.awaitLastClient(ctx)
	stop(nil)
	f.tasks.Wait()
	return f.store.removeFolder(f.key)
}

func (f *fetcher) closeFile() {
	if f.file != nil {
		f.file.Close()
	}
}

// update changes the status, and tells the clients and the status file.
func (f *fetcher) update(change func(*Status)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change(&f.status)
	record := statusRecord{Version: recordVersion, Fetcher: f.self, Status: f.status}
	if record == f.recorded {
		return
	}
	f.recorded = record
	if err := state.WriteRecord(f.store.dir, f.store.folder(f.key).Path(state.DownloadStatus), record); err != nil {
		slog.Warn("cannot note the download's status: " + err.Error())
	}
	f.changed.Raise()
}

// watchInterest returns errInterrupted once the download has been removed, or has long had neither a client nor progress.
func (f *fetcher) watchInterest(ctx context.Context) error {
	var arrived int64
	for active := time.Now(); time.Since(active) < f.patience() && f.store.Has(f.key); {
		if err := wait.Sleep(ctx, lonelyPoll); err != nil {
			return err
		}
		now := download.Arrived(f.store.dir, string(f.key))
		if now != arrived || f.hasClients() {
			arrived = now
			active = time.Now()
		}
	}
	return errInterrupted
}

// patience is short for a fetcher that was never told where to fetch from, since its command was killed.
func (f *fetcher) patience() time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.origins) == 0 {
		return 2 * lonelyPoll
	}
	return lonelyPatience
}
