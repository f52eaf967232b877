package download

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/opencontainers/go-digest"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/wait"
)

const (
	// A read that must wait also asks for the bytes after it, and for twice as many each time that it goes on in order.
	minReadAhead = size.MiB
	maxReadAhead = 16 * size.MiB
	// maxMismatches is how often one chunk may be wrong before its server counts as having other content.
	maxMismatches = 4
)

// ErrWrongChunk marks a server that keeps sending bytes which do not match the index.
var ErrWrongChunk = errors.New("does not match the image's index")

// OnDemand is a file that can be read while it downloads. It fills the same staging folder as Client.Parts,
// so each can continue the other.
//
// Bytes reach the file unchecked. A chunk is checked when it is first read, and fetched again if it is wrong.
// One that has passed is never written again, so nothing unchecked is ever read, and nothing that was read can change.
type OnDemand struct {
	digest              digest.Digest
	index               Index
	staging             *staging
	data, journalWriter *os.File
	plan                *plan

	passed   []atomic.Bool  // by chunk
	checking [32]sync.Mutex // a chunk's check holds one of them
	grew     wait.Broadcast // bytes have arrived
	demanded wait.Broadcast // there is new work for idle connections
	wrong    chan error     // tells Fill of a chunk that is wrong again and again

	mu         sync.Mutex
	mismatches map[int]int // by chunk
	lastMiss   extent      // with its read-ahead
	preferred  []Run       // that have yet to be checked
	pausedAt   time.Time
	heldBackAt time.Time
}

// OpenOnDemand locks the staging folder named key, and waits while another download has it. The index must have passed Check.
func OpenOnDemand(ctx context.Context, dir state.Dir, key string, d digest.Digest, index Index) (*OnDemand, error) {
	staging, err := stage(ctx, dir, key, func(int64, int64) {})
	if err != nil {
		return nil, err
	}
	v := version{Size: index.Size}
	have := staging.written(v) // also after a reboot, since the chunks are checked
	if len(have) == 0 {        // a loss of power may have torn the journal
		if have, _, err = staging.checkChunks(ctx, index, extents{{0, index.Size}}); err != nil {
			staging.lock.Unlock()
			return nil, err
		}
	}
	f := &OnDemand{
		digest: d, index: index, staging: staging, plan: &plan{connections: DefaultConnections, done: have, free: have.missing(v.Size)},
		passed: make([]atomic.Bool, index.Chunks()), wrong: make(chan error, 1), mismatches: map[int]int{},
	}
	if f.data, f.journalWriter, err = staging.open(v, have); err != nil {
		staging.unlock()
		return nil, err
	}
	return f, nil
}

// Path is the file. It may be renamed once Verify has passed, and can still be read after that.
func (f *OnDemand) Path() string { return f.staging.dataPath() }

// Arrived returns how many bytes are in the file.
func (f *OnDemand) Arrived() int64 { return f.plan.written().size() }

// Discard removes and unlocks the staging folder. The file can still be read until Close.
func (f *OnDemand) Discard() {
	f.staging.clear()
	f.staging.unlock()
	f.staging = nil
}

// Close leaves what has arrived for the next download, unless it was discarded.
func (f *OnDemand) Close() {
	_ = f.data.Close() // Fill has synced them
	_ = f.journalWriter.Close()
	if f.staging != nil {
		f.staging.unlock()
	}
}

// ReadAt is that of io.ReaderAt, which first has the bytes fetched and checked.
func (f *OnDemand) ReadAt(ctx context.Context, p []byte, offset int64) (int, error) {
	if err := f.Await(ctx, offset, int64(len(p))); err != nil {
		return 0, err
	}
	return f.data.ReadAt(p, offset)
}

// Await returns once length bytes at offset have been fetched, ahead of all else, and checked.
func (f *OnDemand) Await(ctx context.Context, offset, length int64) error {
	run := f.index.RunOf(offset, length)
	for chunk := run.First(); chunk < run.End(); chunk++ {
		rest := f.index.extentOf(Run{chunk, run.End() - chunk})
		if err := f.awaitChunk(ctx, chunk, sync.OnceFunc(func() { f.demand(rest) })); err != nil {
			return err
		}
	}
	return nil
}

// awaitChunk returns once a chunk has passed its check. It calls missing each time that it has to wait.
func (f *OnDemand) awaitChunk(ctx context.Context, chunk int, missing func()) error {
	for !f.passed[chunk].Load() {
		grew := f.grew.Next()
		passed, err := f.check(chunk)
		if passed || err != nil {
			return err
		}
		missing()
		select {
		case <-grew:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// demand asks for bytes that a reader waits for, and for those that it will most likely read next.
func (f *OnDemand) demand(e extent) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.heldBackAt = time.Now()
	f.plan.want(f.withReadAhead(e))
	f.demanded.Raise()
}

func (f *OnDemand) withReadAhead(e extent) extent {
	if e.intersect(f.lastMiss) == e {
		return f.lastMiss
	}
	ahead := minReadAhead
	if e.Start >= f.lastMiss.Start && e.Start <= f.lastMiss.End {
		ahead = min(max(ahead, 2*f.lastMiss.size()), maxReadAhead)
	}
	f.lastMiss = f.index.extentOf(f.index.RunOf(e.Start, e.size()+ahead))
	return f.lastMiss
}

// check reports whether a chunk is there and right. A wrong one is fetched again.
func (f *OnDemand) check(chunk int) (passed bool, err error) {
	lock := &f.checking[chunk%len(f.checking)]
	lock.Lock()
	defer lock.Unlock()
	if f.passed[chunk].Load() {
		return true, nil
	}
	if !f.plan.has(f.index.extent(chunk)) {
		return false, nil
	}
	passed, err = f.index.matches(f.data, chunk)
	if err != nil {
		return false, err
	}
	if passed {
		f.passed[chunk].Store(true)
	} else {
		f.reject(chunk)
	}
	return passed, nil
}

func (f *OnDemand) reject(chunk int) {
	e := f.index.extent(chunk)
	f.plan.discard(e)
	f.plan.want(e)
	f.demanded.Raise()

	f.mu.Lock()
	defer f.mu.Unlock()
	f.mismatches[chunk]++
	if f.mismatches[chunk] < maxMismatches {
		return
	}
	clear(f.mismatches)
	select {
	case f.wrong <- fmt.Errorf("the chunk at byte %d %w", e.Start, ErrWrongChunk):
	default:
	}
}

// Verify checks each chunk as it arrives, and returns once the whole file has matched its digest.
func (f *OnDemand) Verify(ctx context.Context) error {
	digester := digest.SHA256.Digester()
	buffer := make([]byte, bufferSize)
	for chunk := range f.index.Chunks() {
		if err := f.awaitChunk(ctx, chunk, func() {}); err != nil {
			return err
		}
		e := f.index.extent(chunk)
		if _, err := io.CopyBuffer(digester.Hash(), io.NewSectionReader(f.data, e.Start, e.size()), buffer); err != nil {
			return err
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	if got := digester.Digest(); got != f.digest {
		return fault.Invalid.Errorf("the content should have the digest %s, but has %s", f.digest, got)
	}
	return nil
}
