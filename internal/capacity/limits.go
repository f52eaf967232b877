package capacity

import (
	"context"
	"errors"
	"io/fs"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vocab"
)

const (
	limitsVersion = 1

	maxVMs = 100_000
	// minMemoryMiB is the least that a VM can have. It catches a number that was meant as GiB.
	minMemoryMiB = 128

	vmsField    vocab.Field = "vms"
	memoryField vocab.Field = "memory"
)

type limitsFile struct {
	Version int `json:"version"`
	Limits
}

// Change sets some limits. What is nil stays, and 0 lifts a limit.
type Change struct {
	VMs       *int
	MemoryMiB *int64
}

// ParseMemory reads a limit on memory. A bare number counts MiB, as for a VM's.
func ParseMemory(text string) (mib int64, err error) {
	bytes, err := size.Parse(text, size.MiB)
	if err != nil {
		return 0, err
	}
	if bytes != 0 && bytes < minMemoryMiB*size.MiB {
		return 0, fault.Invalid.Errorf("a limit of %s is below the least, %s; give a unit, as in 16G, or 0 for no limit", size.Format(bytes), formatMiB(minMemoryMiB))
	}
	return bytes / size.MiB, nil
}

// Limits returns the stored limits.
func (h Host) Limits() (Limits, error) {
	file, err := state.ReadRecord[limitsFile](h.Dir.Limits(), limitsVersion)
	if err == nil && (file.VMs < 0 || file.MemoryMiB < 0) {
		err = errors.New(h.Dir.Limits() + " holds a negative limit")
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return Limits{}, nil
	case err != nil:
		return Limits{}, vocab.Errorf("the host's limits are unknown (%w); %s with both %s and %s replaces them", err, vocab.SetLimits, vmsField, memoryField)
	}
	return file.Limits, nil
}

// SetLimits stores a change, and has every waiter look at it. It ends no VM.
func (h Host) SetLimits(ctx context.Context, change Change) error {
	if change.VMs != nil && (*change.VMs < 0 || *change.VMs > maxVMs) {
		return fault.Invalid.Errorf("%s must be from 1 to %d, or 0 for no limit, not %d", vmsField, maxVMs, *change.VMs)
	}
	if err := h.Dir.Init(); err != nil {
		return err
	}
	lock, err := h.Dir.Lock(ctx, queueLock)
	if err != nil {
		return err
	}
	defer lock.Unlock()
	limits, err := h.Limits()
	if err != nil && (change.VMs == nil || change.MemoryMiB == nil) {
		return err
	}
	if change.VMs != nil {
		limits.VMs = *change.VMs
	}
	if change.MemoryMiB != nil {
		limits.MemoryMiB = *change.MemoryMiB
	}
	tickets, err := readTickets(h.Dir)
	if err != nil {
		return err
	}
	for _, t := range tickets {
		t.ring()
		if !t.counts() { // with no limit, no start would remove it
			t.remove()
		}
	}
	if limits == (Limits{}) {
		return state.Remove(h.Dir.Limits())
	}
	return state.WriteRecord(h.Dir, h.Dir.Limits(), limitsFile{Version: limitsVersion, Limits: limits})
}
