package watch

import (
	"slices"
	"testing"

	"cocoon-macos/internal/vm/spec"
)

func TestChangesTellANewVMFromItsNamesake(t *testing.T) {
	before := &Inventory{VMs: []spec.Status{{Name: "same", VMID: "1"}, {Name: "again", VMID: "2"}, {Name: "set", VMID: "3"}}}
	after := &Inventory{VMs: []spec.Status{{Name: "same", VMID: "1"}, {Name: "again", VMID: "4"}, {Name: "set", VMID: "3", CPUs: 2}}}
	var got []string
	for _, e := range changes(before, after) {
		got = append(got, e.Type+" "+e.VM.VMID)
	}
	if want := []string{"vm.removed 2", "vm.created 4", "vm.changed 3"}; !slices.Equal(got, want) {
		t.Errorf("the events are %q, want %q", got, want)
	}
}
