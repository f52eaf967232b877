package spec

import (
	"regexp"
	"strings"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/opencore"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/vocab"
)

// The limits of a VM.
const (
	maxCPUs      = 128
	minMemoryMiB = 128
	maxMemoryMiB = 1536 << 10
	smcKeyLength = 64
)

// Check reports why there can be no such VM: a bad value, or settings that do not go together.
// What depends on the host or on the VM's disks is checked where the VM is made.
func (s Spec) Check() error {
	for _, setting := range all {
		if err := setting.validate(&s); err != nil {
			return err
		}
	}
	if err := s.Secrets.Login().Check(); err != nil {
		return err
	}
	if !s.HasLoader() && (s.ShowPicker || s.BootArgs != "" || s.Hardware.Resolution != "") {
		return errNoLoader()
	}
	if err := s.checkEgress(); err != nil {
		return err
	}
	if err := s.checkMounts(); err != nil {
		return err
	}
	return s.checkPorts()
}

func errNoLoader() error {
	return fault.Invalid.Errorf("%s, %s and %s are OpenCore's settings, and this VM boots without it (%s)",
		ShowPicker.Name, BootArgs.Name, Resolution.Name, OpenCore.Name.Is(None))
}

// Check reports whether QEMU could be given this hardware. It guards against a damaged record.
func (h Hardware) Check() error {
	if err := checkCPUs(h.CPUs); err != nil {
		return err
	}
	return checkMemory(h.MemoryMiB)
}

func checkCPUs(cpus int) error {
	if cpus < 2 || cpus > maxCPUs || cpus%2 != 0 {
		return fault.Invalid.Errorf("the number of CPUs must be even (macOS hangs on odd counts) and from 2 to %d, not %d", maxCPUs, cpus)
	}
	return nil
}

func checkMemory(mib int64) error {
	if mib < minMemoryMiB || mib > maxMemoryMiB {
		return fault.Invalid.Errorf("%d MiB of memory is impossible; give %s to %s, with a unit such as 8G",
			mib, size.Format(minMemoryMiB*size.MiB), size.Format(maxMemoryMiB*size.MiB))
	}
	return nil
}

func checkResolution(resolution string) error { return opencore.Boot{Resolution: resolution}.Check() }

func checkBootArgs(args string) error { return opencore.Boot{BootArgs: args}.Check() }

func checkSMCKey(key string) error {
	unusable := func(r rune) bool { return r < ' ' || r > '~' || r == '"' }
	if key != "" && (len(key) != smcKeyLength || strings.ContainsFunc(key, unusable)) {
		return fault.Invalid.Errorf("the SMC key (%s) must be %d plain characters, without quotes", vocab.Field("osk"), smcKeyLength)
	}
	return nil
}

// macModel is a model's name in any case, which is kept as Apple writes it.
func macModel() valueType[string] {
	t := text[string]()
	t.parse = func(texts []string) (string, error) { return opencore.ParseModel(texts[0]) }
	return t
}

// Accel is the user's choice of accelerator.
type Accel string

// The accelerators.
const (
	Auto Accel = "auto" // KVM, or emulation where that is unusable
	KVM        = Accel(qemu.KVM)
	TCG        = Accel(qemu.TCG)
)

// Check refuses an unknown accelerator.
func (a Accel) Check() error {
	if a != Auto && a != KVM && a != TCG {
		return fault.Invalid.Errorf("%s must be auto, kvm or tcg, not %q", vocab.Field("accel"), a)
	}
	return nil
}

const maxNameLength = 63

var namePattern = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9._-]*$`)

// IsName reports whether a VM, a snapshot or a disk can have this name.
func IsName(name string) bool { return len(name) <= maxNameLength && namePattern.MatchString(name) }

// CheckName is IsName with a message, in which what says what the name is for.
func CheckName(what, name string) error {
	if !IsName(name) {
		return fault.Invalid.Errorf("%q is not a valid %s; use up to 63 letters, digits, dots, dashes and underscores, the first a letter or digit", name, what)
	}
	return nil
}
