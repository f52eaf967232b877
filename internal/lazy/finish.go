package lazy

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"cocoon-macos/internal/download"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/wait"
)

// This file takes a layer from its first byte into the store.

// errStoredMeanwhile ends a download whose layer has reached the store in another way, as by the pull of an image without an index.
var errStoredMeanwhile = errors.New("the layer is stored already")

// download returns nil once the layer is stored, and an error if it is not what its image promised.
// It outwaits the host's own troubles, such as a full disk.
func (f *fetcher) download(ctx context.Context) (err error) {
	if f.layer, err = f.store.readLayer(f.key); err != nil {
		return err
	}
	for {
		err := f.fetchAndStore(ctx)
		if errors.Is(err, errStoredMeanwhile) {
			err = f.checkStored(ctx)
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err != nil && !isWrongContent(err) {
			const isRefusal = true
			f.pauseAfter(ctx, err, isRefusal, lastPause)
			continue
		}
		if f.file != nil {
			f.file.Discard()
		}
		return err
	}
}

func isWrongContent(err error) bool {
	return errors.Is(err, download.ErrWrongChunk) || fault.KindOf(err) == fault.Invalid
}

func (f *fetcher) fetchAndStore(ctx context.Context) error {
	if f.file == nil && !f.isStored() {
		file, err := download.OpenOnDemand(ctx, f.store.dir, string(f.key), f.layer.Name.Digest(), f.layer.Index)
		if err != nil {
			return err
		}
		f.useFile(file)
	}
	if f.isStored() { // perhaps by the pull that had the file until now
		return errStoredMeanwhile
	}
	if !f.isVerified {
		if err := f.fetchAndVerify(ctx); err != nil {
			return err
		}
		f.isVerified = true
	}
	return f.storeLayer(ctx)
}

func (f *fetcher) isStored() bool { return f.store.layers.Has(f.layer.Name) }

func (f *fetcher) useFile(file *download.OnDemand) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.file = file
	file.Prefer(f.early)
	file.Pause() // a guest is most likely about to start
}

// fetchAndVerify returns once the whole file has arrived, and has matched the index and the layer's digest.
func (f *fetcher) fetchAndVerify(ctx context.Context) error {
	// A header that has arrived lets guests start, whatever the registry is about to say.
	atOnce, cancel := context.WithCancel(ctx)
	cancel()
	_ = f.checkHeader(atOnce)

	fetching, stopFetching := context.WithCancel(ctx)
	defer stopFetching()
	group, fetching := errgroup.WithContext(fetching)
	group.Go(func() error { return f.fetch(fetching) })
	group.Go(func() error { return f.watchStore(fetching) })
	group.Go(func() error {
		f.spareGuests(fetching)
		return nil
	})
	group.Go(func() error {
		if err := f.checkHeader(fetching); err != nil {
			return cmp.Or(context.Cause(fetching), err) // a read that was cut short says nothing of the header
		}
		if err := f.file.Verify(fetching); err != nil {
			return err
		}
		stopFetching()
		return nil
	})
	return group.Wait()
}

// watchStore returns errStoredMeanwhile, or nil when ctx ends.
func (f *fetcher) watchStore(ctx context.Context) error {
	for wait.Sleep(ctx, time.Second) == nil {
		if f.isStored() {
			return errStoredMeanwhile
		}
	}
	return nil
}

// waitingReader reads an OnDemand for as long as ctx lasts.
type waitingReader struct {
	ctx  context.Context
	file *download.OnDemand
}

func (r waitingReader) ReadAt(p []byte, offset int64) (int, error) {
	return r.file.ReadAt(r.ctx, p, offset)
}

// checkHeader lets QEMU connect, unless the layer's header would have it read another file.
func (f *fetcher) checkHeader(ctx context.Context) error {
	header, err := layer.CheckHeader(waitingReader{ctx, f.file}, f.layer.Parent)
	if err != nil {
		return err
	}
	f.update(func(status *Status) { status.DiskSize = header.Size })
	return nil
}

// storeLayer gives the whole file the checks that a pull does, and moves it into the store.
func (f *fetcher) storeLayer(ctx context.Context) error {
	if err := layer.CheckComplete(waitingReader{ctx, f.file}, f.layer.Index.Size); err != nil {
		return err
	}
	work, err := f.store.layers.Begin()
	if err != nil {
		return err
	}
	defer work.End(ctx)
	if _, err := work.AddImageLayer(f.file.Path(), f.layer.Name.Digest(), f.layer.Parent); err != nil {
		return err
	}
	work.Done()
	return nil
}

// checkStored makes sure that a file which this process has not stored is the one that its guests have been reading.
func (f *fetcher) checkStored(ctx context.Context) error {
	file, err := os.Open(f.store.layers.Path(f.layer.Name))
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := layer.CheckHeader(file, f.layer.Parent); err != nil {
		return err
	}
	index, err := download.NewIndex(ctx, file, f.layer.Index.Size, f.layer.Index.ChunkSize)
	if err == nil && !bytes.Equal(index.SHA256, f.layer.Index.SHA256) {
		return fmt.Errorf("the stored layer with its digest %w", download.ErrWrongChunk)
	}
	return err
}
