package download

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"runtime"

	"golang.org/x/sync/errgroup"

	"cocoon-macos/internal/size"
)

// The limits on the size of an Index's chunks.
const (
	MinChunkSize = 64 * size.KiB
	MaxChunkSize = 2 * size.GiB
)

// Index has a digest for each fixed chunk of a file, so that any part can be checked without the rest.
type Index struct {
	Size      int64  `json:"size"`       // of the file
	ChunkSize int64  `json:"chunk_size"` // the last chunk may be shorter
	SHA256    []byte `json:"sha256"`     // the chunks' digests, one after the other
}

// Run is consecutive chunks of an Index: the number of the first, and how many.
type Run [2]int

// First returns the number of the first chunk.
func (r Run) First() int { return r[0] }

// Count returns the number of chunks.
func (r Run) Count() int { return r[1] }

// End returns the number of the chunk after the last.
func (r Run) End() int { return r.First() + r.Count() }

// NewIndex reads a file of this length.
func NewIndex(ctx context.Context, file io.ReaderAt, length, chunkSize int64) (Index, error) {
	index := Index{Size: length, ChunkSize: chunkSize}
	index.SHA256 = make([]byte, index.Chunks()*sha256.Size)
	group, working := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for chunk := 0; chunk < index.Chunks() && working.Err() == nil; chunk++ {
		group.Go(func() error {
			sum, err := hashExtent(file, index.extent(chunk))
			copy(index.digest(chunk), sum)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return Index{}, err
	}
	return index, context.Cause(ctx)
}

// Check refuses an index from elsewhere whose parts do not fit together.
func (x Index) Check() error {
	switch {
	case x.ChunkSize < MinChunkSize || x.ChunkSize > MaxChunkSize:
		return fmt.Errorf("its chunks have %d bytes, and must have from %s to %s", x.ChunkSize, size.Format(MinChunkSize), size.Format(MaxChunkSize))
	case x.Size <= 0 || x.Size > int64(len(x.SHA256))*x.ChunkSize || len(x.SHA256) != x.Chunks()*sha256.Size:
		return fmt.Errorf("its %d bytes of digests do not fit a file of %d bytes", len(x.SHA256), x.Size)
	}
	return nil
}

// Has reports whether the run is not empty, and all of its chunks exist.
func (x Index) Has(run Run) bool {
	return run.First() >= 0 && run.Count() > 0 && run.Count() <= x.Chunks()-run.First()
}

// Chunks returns the number of chunks.
func (x Index) Chunks() int { return int((x.Size + x.ChunkSize - 1) / x.ChunkSize) }

// RunOf returns the chunks that hold length bytes at offset, as far as the file has them.
func (x Index) RunOf(offset, length int64) Run {
	end := min(offset+length, x.Size)
	if offset >= end {
		return Run{}
	}
	first := int(offset / x.ChunkSize)
	last := int((end - 1) / x.ChunkSize)
	return Run{first, last - first + 1}
}

func (x Index) extent(chunk int) extent { return x.extentOf(Run{chunk, 1}) }

func (x Index) extentOf(run Run) extent {
	return extent{int64(run.First()) * x.ChunkSize, min(int64(run.End())*x.ChunkSize, x.Size)}
}

func (x Index) digest(chunk int) []byte { return x.SHA256[chunk*sha256.Size:][:sha256.Size] }

// matches reports whether the file has the right bytes in a chunk.
func (x Index) matches(file io.ReaderAt, chunk int) (bool, error) {
	sum, err := hashExtent(file, x.extent(chunk))
	return bytes.Equal(sum, x.digest(chunk)), err
}

func hashExtent(file io.ReaderAt, e extent) ([]byte, error) {
	hash := sha256.New()
	_, err := io.Copy(hash, io.NewSectionReader(file, e.Start, e.size()))
	return hash.Sum(nil), err
}
