package download

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"

	"cocoon-macos/internal/size"
	"cocoon-macos/internal/state"
	"cocoon-macos/test/remote"
)

// demandSite is an OnDemand of a file on a server.
type demandSite struct {
	*remote.Server
	*OnDemand
	t       *testing.T
	content []byte
	url     string
}

func newDemandSite(t *testing.T) demandSite {
	s := demandSite{Server: remote.New(t, remote.Options{}), t: t, content: remote.Bytes(3, 6*size.MiB+123)}
	s.url = s.File("disk", s.content)
	dir, err := state.Open(t.TempDir())
	s.must(err)
	index, err := NewIndex(t.Context(), bytes.NewReader(s.content), int64(len(s.content)), MinChunkSize)
	s.must(err)
	s.OnDemand, err = OpenOnDemand(t.Context(), dir, "key", digest.FromBytes(s.content), index)
	s.must(err)
	t.Cleanup(s.Close)
	return s
}

func (s demandSite) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s demandSite) fill(ctx context.Context, manner Manner) error {
	client := NewClient(time.Minute)
	defer client.Close()
	return s.Fill(ctx, client, Source{Parts: []Part{{URL: s.url, Size: int64(len(s.content))}}, Do: client.HTTP.Do}, manner)
}

// keepFilling is what a fetcher does, until the test ends.
func (s demandSite) keepFilling() {
	var filling sync.WaitGroup
	s.t.Cleanup(filling.Wait)
	filling.Go(func() {
		for s.t.Context().Err() == nil {
			if errors.Is(s.fill(s.t.Context(), InRanges), ErrNoRanges) {
				_ = s.fill(s.t.Context(), InOneStream)
			}
		}
	})
}

func TestNoWrongByteIsEverRead(t *testing.T) {
	for seed := range uint64(4) {
		s := newDemandSite(t)
		var mu sync.Mutex
		faults := rand.New(rand.NewPCG(seed, 0))
		s.Misbehave(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			mu.Lock()
			fault := []remote.Fault{remote.Corrupt, remote.ResetAfter(faults.Int64N(size.MiB)), remote.NoETag, remote.NoLength}[faults.IntN(4)]
			mu.Unlock()
			fault(w, r, next)
		})
		s.keepFilling()
		var readers sync.WaitGroup
		for reader := range uint64(4) {
			readers.Go(func() {
				random := rand.New(rand.NewPCG(seed, 1+reader))
				for range 20 {
					got := make([]byte, 1+random.IntN(200_000))
					offset := random.IntN(len(s.content) - len(got) + 1)
					if _, err := s.ReadAt(t.Context(), got, int64(offset)); err != nil || !bytes.Equal(got, s.content[offset:][:len(got)]) {
						t.Errorf("seed %d: the %d bytes at %d are wrong (%v)", seed, len(got), offset, err)
					}
				}
			})
		}
		s.must(s.Verify(t.Context()))
		readers.Wait()
		if whole, _ := os.ReadFile(s.Path()); !bytes.Equal(whole, s.content) {
			t.Errorf("seed %d: the file is wrong", seed)
		}
	}
}

func TestReadsGoFirstThenThePreferredThenTheRest(t *testing.T) {
	s := newDemandSite(t)
	s.Prefer([]Run{{40, 2}, {20, 1}, {1000, 1}})
	gaveUp, cancel := context.WithCancel(t.Context())
	cancel()
	if err := s.Await(gaveUp, 70*MinChunkSize+5, 10); !errors.Is(err, context.Canceled) {
		t.Fatalf("a read before any fetch gave %v", err)
	}
	fill := &filling{file: s.OnDemand, transfer: &transfer{plan: s.plan}}
	s.plan.useSource([]int64{int64(len(s.content))}, false)
	var starts []int64
	for _, role := range []role{wantedOnly, wantedOnly, restWhenQuiet, restWhenQuiet, restWhenQuiet, restUnlessPaused} {
		start := int64(-1)
		if next := fill.next(t.Context(), role, 0, s.heldBackAt); next != nil {
			start = next.Start / MinChunkSize
		}
		starts = append(starts, start)
	}
	if want := []int64{70, -1, 40, 20, -1, 0}; !slices.Equal(starts, want) {
		t.Errorf("the requests begin at the chunks %d, want %d", starts, want)
	}
}

func TestReadTakesItsBytesFromALongRequest(t *testing.T) {
	now := time.Now()
	p := &plan{ends: []int64{size.GiB}, connections: 1, free: extents{{0, size.GiB}}}
	long, _ := p.next(t.Context(), 0, now)
	p.want(extent{size.MiB / 2, size.MiB})
	if near := p.nextWanted(t.Context(), 0, now); near != nil {
		t.Errorf("bytes that are about to arrive were asked for again: %v", near.extent)
	}
	far := extent{32 * size.MiB, 33 * size.MiB}
	p.want(far)
	if taken := p.nextWanted(t.Context(), 0, now); taken == nil || taken.extent != far || long.End != far.Start {
		t.Errorf("the read got %+v, and the long request is left with %v", taken, long.extent)
	}
	if silent := p.nextWanted(t.Context(), 0, now.Add(time.Minute)); silent == nil || silent.Start != size.MiB/2 || long.ctx.Err() == nil {
		t.Errorf("from a silent request the read got %+v", silent)
	}
}

func TestWithoutRangeTheFileIsSentOnce(t *testing.T) {
	s := newDemandSite(t)
	s.Misbehave(remote.WithRange(""))
	s.Prefer([]Run{{90, 1}, {80, 1}, {70, 1}, {60, 1}})
	var filling sync.WaitGroup
	t.Cleanup(filling.Wait)
	filling.Go(func() { _ = s.fill(t.Context(), InOneStream) })
	s.must(s.Await(t.Context(), 50*MinChunkSize, 1))
	s.must(s.Verify(t.Context()))
	if requests := len(s.Requests()); requests != 1 {
		t.Errorf("it took %d requests", requests)
	}
}

func TestTornJournalLosesNoChunk(t *testing.T) {
	s := newDemandSite(t)
	dir, err := state.Open(t.TempDir())
	s.must(err)
	folder := filepath.Join(dir.Partial(), "key")
	s.must(os.MkdirAll(folder, 0o700))
	data := bytes.Clone(s.content[:10*MinChunkSize+5])
	clear(data[MinChunkSize:][:100])
	s.must(os.WriteFile(filepath.Join(folder, dataFile), data, 0o600))
	s.must(os.WriteFile(filepath.Join(folder, journalFile), []byte("torn"), 0o600))
	reopened, err := OpenOnDemand(t.Context(), dir, "key", s.digest, s.index)
	s.must(err)
	defer reopened.Close()
	if arrived := reopened.Arrived(); arrived != 9*MinChunkSize {
		t.Errorf("%d bytes are kept of nine sound chunks", arrived)
	}
}

func TestServerWithOtherContentFails(t *testing.T) {
	s := newDemandSite(t)
	s.File("disk", remote.Bytes(4, int64(len(s.content))))
	reading, stop := context.WithCancel(t.Context())
	read := make(chan error)
	go func() { read <- s.Await(reading, 0, 1) }()
	if err := s.fill(t.Context(), InRanges); !errors.Is(err, ErrWrongChunk) {
		t.Errorf("the fill ended with %v", err)
	}
	stop()
	if err := <-read; err == nil {
		t.Error("a wrong chunk was read")
	}
}

func TestIndexFromElsewhereIsChecked(t *testing.T) {
	for name, index := range map[string]Index{
		"no chunk size":    {Size: 1, SHA256: make([]byte, 32)},
		"a digest too few": {Size: MinChunkSize + 1, ChunkSize: MinChunkSize, SHA256: make([]byte, 32)},
		"half a digest":    {Size: 1, ChunkSize: MinChunkSize, SHA256: make([]byte, 48)},
		"no size":          {ChunkSize: MinChunkSize},
		"an overflow":      {Size: unknownSize, ChunkSize: MinChunkSize},
	} {
		if index.Check() == nil {
			t.Errorf("an index with %s passes", name)
		}
	}
}
