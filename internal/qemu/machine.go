package qemu

import (
	"regexp"
	"strings"
	"sync"
)

// newestMachine is the alias of a QEMU's latest machine type.
const newestMachine = "q35"

// typeSuffix ends the name of a machine's type in QMP, but not on the command line.
const typeSuffix = "-machine"

// knownMachines matches the versions of q35, as QEMU and Red Hat number them.
var knownMachines = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^pc-q35-(rhel)?\d\d?\.\d\d?(\.\d)?$`) })

// MachineType returns the machine type to ask for, and whether it is a version of q35.
// A newer QEMU that is asked for an older version loads what the older QEMU saved.
func (b Build) MachineType() (name string, known bool) {
	name = strings.TrimSuffix(b.Machine, typeSuffix)
	if !knownMachines().MatchString(name) {
		return newestMachine, false
	}
	return name, true
}

// BuildOf is the reverse of Build.MachineType.
func BuildOf(version, machineType string) Build {
	return Build{Version: version, Machine: machineType + typeSuffix}
}
