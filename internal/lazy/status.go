package lazy

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"cocoon-macos/internal/download"
	"cocoon-macos/internal/process"
	"cocoon-macos/internal/state"
)

// Status is what a fetcher says of its download.
type Status struct {
	// DiskSize is from the layer's header. It is 0 until that has passed its checks, and QEMU is served only after that.
	DiskSize int64 `json:"disk_size,omitempty"`
	// Stalled is set while the data of a read that has failed is still missing.
	Stalled bool `json:"stalled,omitempty"`
	// Problem says why nothing arrives. The fetcher goes on trying.
	Problem string `json:"problem,omitempty"`
	// Refused is set if no origin's problem is of a kind that passes by itself.
	Refused bool `json:"refused,omitempty"`
	// NoRanges is set once the registry has been seen not to honour Range.
	NoRanges bool `json:"no_ranges,omitempty"`

	// One of these two ends the download.
	Finished bool   `json:"finished,omitempty"`
	Failure  string `json:"failure,omitempty"`
}

type statusRecord struct {
	Version int        `json:"version"`
	Fetcher process.ID `json:"fetcher"`
	Status
}

// readStatus returns the zero record for a download that has had no fetcher.
func (s *Store) readStatus(key Key) statusRecord {
	record, _ := state.ReadRecord[statusRecord](s.folder(key).Path(state.DownloadStatus), recordVersion)
	return record
}

// Failure returns why a download's last fetcher has given it up, or "".
func (s *Store) Failure(key Key) string { return s.readStatus(key).Failure }

// State is what the download of an image is doing.
type State string

// The states, from the best to the worst.
const (
	Downloading State = "downloading"
	Interrupted State = "interrupted" // it has no fetcher, and goes on when the image is next needed
	Waiting     State = "waiting"     // for the registry, or for room on the disk
	Failed      State = "failed"      // it begins again when the image is next needed
)

// States lists the states, from the best to the worst.
func States() []State { return []State{Downloading, Interrupted, Waiting, Failed} }

// Progress is the download of an image's layers as it is shown.
type Progress struct {
	State   State  `json:"state" jsonschema:"downloading; waiting for the registry or for room; or interrupted or failed, until a start or a pull needs the image"`
	Done    int64  `json:"done" jsonschema:"the bytes that have arrived, of the layers that are not whole yet"`
	Total   int64  `json:"total" jsonschema:"the length of those layers, in bytes"`
	Problem string `json:"problem,omitempty" jsonschema:"why it waits or has failed"`
}

// Progress sums up those of the downloads that have not ended, or returns nil if all have.
func (s *Store) Progress(keys Keys) *Progress {
	partial := s.Partial(keys)
	if len(partial) == 0 {
		return nil
	}
	sum := &Progress{State: Downloading}
	for _, key := range slices.Sorted(maps.Values(partial)) {
		one := s.progressOf(key)
		sum.Done += one.Done
		sum.Total += one.Total
		if slices.Index(States(), one.State) > slices.Index(States(), sum.State) {
			sum.State = one.State
			sum.Problem = one.Problem
		}
	}
	return sum
}

func (s *Store) progressOf(key Key) Progress {
	record, _ := s.readRecord(key) // Verify reports a damaged one
	progress := Progress{State: Downloading, Done: download.Arrived(s.dir, string(key)), Total: record.Size}
	switch status := s.readStatus(key); {
	case status.Failure != "":
		progress.State = Failed
		progress.Problem = status.Failure
	case !status.Fetcher.Alive():
		progress.State = Interrupted
	case status.Stalled || status.Problem != "":
		progress.State = Waiting
		progress.Problem = cmp.Or(status.Problem, "the registry is slow to answer")
	}
	return progress
}

// Verify checks a download's records, and the chunks that have arrived. No guest would get a wrong one.
func (s *Store) Verify(ctx context.Context, key Key) error {
	l, err := s.readLayer(key)
	if err != nil {
		return err
	}
	if failure := s.Failure(key); failure != "" {
		return fmt.Errorf("its download has failed: %s", failure)
	}
	wrong, err := download.WrongChunks(ctx, s.dir, string(key), l.Index)
	// A fetcher may be replacing a chunk at this moment.
	if err == nil && wrong > 0 && !s.readStatus(key).Fetcher.Alive() {
		return fmt.Errorf("%d of its downloaded chunks do not match the index; they are fetched again when the download goes on", wrong)
	}
	return err
}
