// Package capacity decides whether the host has a place for another VM, and who waits for one.
//
// A running QEMU is its own place, and is observed, never recorded. A start holds a ticket from when it asks
// until its QEMU runs. So a kill or a reboot of the host leaves no count to correct.
package capacity

import (
	"fmt"

	"cocoon-macos/internal/size"
)

// Amount is what some VMs take together.
type Amount struct {
	VMs       int   `json:"vms" jsonschema:"a number of VMs"`
	MemoryMiB int64 `json:"memory_mib" jsonschema:"their memory together, in MiB"`
}

// Limits are what all VMs together may take. A limit of 0 is none.
type Limits Amount

// Resource is something that VMs can run out of.
type Resource string

// The resources.
const (
	VMs    Resource = "vms"
	Memory Resource = "memory"
)

// ShortageError says which resource a VM lacks. Memory is in MiB.
type ShortageError struct {
	Resource            Resource
	Wanted, Free, Total int64
}

func (e ShortageError) Error() string {
	switch {
	case e.Resource == VMs && e.Total == 1:
		return "the host's limit of 1 VM is reached"
	case e.Resource == VMs:
		return fmt.Sprintf("the host's limit of %d VMs is reached", e.Total)
	case e.Permanent():
		return fmt.Sprintf("it needs %s of memory, and the host's limit is %s", formatMiB(e.Wanted), formatMiB(e.Total))
	}
	return fmt.Sprintf("it needs %s of memory, and the host's limit of %s leaves %s", formatMiB(e.Wanted), formatMiB(e.Total), formatMiB(e.Free))
}

// Permanent reports whether the VM would not fit even if no other ran.
func (e ShortageError) Permanent() bool { return e.Wanted > e.Total }

func formatMiB(mib int64) string { return size.Format(mib * size.MiB) }

// places holds the memory, in MiB, of each VM that has a place.
type places map[string]int64

func (p places) total() Amount {
	total := Amount{VMs: len(p)}
	for _, memoryMiB := range p {
		total.MemoryMiB += memoryMiB
	}
	return total
}

// admit returns a ShortageError unless the owner's VM fits beside all others.
func (l Limits) admit(taken places, owner string, memoryMiB int64) error {
	others := taken.total()
	if own, ok := taken[owner]; ok {
		others.VMs--
		others.MemoryMiB -= own
	}
	memory := ShortageError{Resource: Memory, Wanted: memoryMiB, Free: max(l.MemoryMiB-others.MemoryMiB, 0), Total: l.MemoryMiB}
	switch {
	case l.tooSmallFor(memoryMiB): // this goes first, so that nobody waits for another VM to end in vain
		return memory
	case l.VMs != 0 && others.VMs >= l.VMs:
		return ShortageError{Resource: VMs, Wanted: 1, Total: int64(l.VMs)}
	case l.MemoryMiB != 0 && memory.Free < memoryMiB:
		return memory
	}
	return nil
}

func (l Limits) tooSmallFor(memoryMiB int64) bool { return l.MemoryMiB != 0 && memoryMiB > l.MemoryMiB }
