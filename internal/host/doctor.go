package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"cocoon-macos/internal/process"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vocab"
)

// Status is the outcome of a Check.
type Status string

// The outcomes.
const (
	OK   Status = "ok"
	Warn Status = "warn" // macOS may run badly, or the first start has more to do
	Fail Status = "fail" // macOS will not run
)

// Check is one finding about the host.
type Check struct {
	Name   string `json:"name" jsonschema:"what was checked, such as cpu or memory"`
	Status Status `json:"status" jsonschema:"the outcome; with fail macOS will not run, and with warn it may run badly or the first start has more to do"`
	Detail string `json:"detail" jsonschema:"what was found"`
	Remedy string `json:"remedy,omitempty" jsonschema:"what to do about it"`
}

const (
	defaultGuestMemory = 8 * size.GiB
	// A published image takes about 15 GiB, and a VM grows from there.
	comfortableDisk = 40 * size.GiB
)

// The settings that remedies name.
const (
	memoryField vocab.Field = "memory"
)

// Doctor checks everything that a macOS guest needs from the host, except the loader.
func Doctor(ctx context.Context, dir state.Dir) []Check {
	f := thisHost()
	checks := []Check{f.checkKVM(openKVM), f.checkCPU(), f.checkClock()}
	checks = append(checks, f.amdMSRs()...)
	return append(
		checks,
		f.checkQEMU(ctx, kernelAllowsIOUring()),
		checkPrograms("qemu-img", Fail, process.QEMUImg),
		checkPrograms("mtools", Fail, process.MFormat, process.MCopy),
		checkPrograms("bsdtar", Warn, process.BSDTar), // only for a loader that is an ISO
		checkTesseract(),
		f.checkFirmware(ctx),
		f.checkMemory(ctx),
		checkDisk(ctx, dir.Root()),
	)
}

func (f facts) checkCPU() Check {
	if missing := f.missingFlags("sse4_2", "avx", "avx2"); len(missing) > 0 {
		return Check{"cpu", Fail, "the CPU lacks " + strings.Join(missing, ", "), "use an Intel Haswell or AMD Zen host, or a newer one"}
	}
	model, _ := f.field("proc/cpuinfo", "model name")
	return Check{Name: "cpu", Status: OK, Detail: model + ", with AVX2"}
}

func (f facts) checkClock() Check {
	if missing := f.missingFlags("constant_tsc", "nonstop_tsc"); len(missing) > 0 {
		return Check{"clock", Warn, "the CPU lacks " + strings.Join(missing, ", ") + ", so macOS may hang", "if this host is a VM, give it the invtsc CPU feature"}
	}
	if source := f.setting("sys/devices/system/clocksource/clocksource0/current_clocksource"); source != "tsc" {
		return Check{"clock", Warn, fmt.Sprintf("the clocksource is %q, not tsc, so macOS may hang", source), "see why with dmesg | grep -i tsc; boot with clocksource=tsc"}
	}
	return Check{Name: "clock", Status: OK, Detail: "the TSC is invariant, and is the clocksource"}
}

func checkPrograms(name string, ifMissing Status, programs ...process.Program) Check {
	var paths []string
	for _, program := range programs {
		path, err := program.Find()
		if err != nil {
			return Check{name, ifMissing, program.Name + " is not on the PATH", process.InstallAdvice(program.Package)}
		}
		paths = append(paths, path)
	}
	return Check{Name: name, Status: OK, Detail: strings.Join(paths, ", ")}
}

// checkTesseract only warns, since a host that reads no screen's text needs none.
func checkTesseract() Check {
	check := checkPrograms("ocr", Warn, process.Tesseract)
	if check.Status != OK {
		check.Detail += "; it is optional, and only reads the text on a screen"
	}
	return check
}

func (f facts) checkFirmware(ctx context.Context) Check {
	code, _, err := f.ovmf()
	if err != nil {
		remedy := vocab.Sprintf(ctx, ovmfRemedy, process.InstallAdvice("ovmf"), ovmfCodeField, ovmfVarsField)
		return Check{"ovmf", Fail, "the 4M firmware without Secure Boot was not found", remedy}
	}
	return Check{Name: "ovmf", Status: OK, Detail: code}
}

func (f facts) checkMemory(ctx context.Context) Check {
	unknown := Check{"memory", Warn, "the host's memory is unknown", "mount /proc"}
	total, err := f.memory("MemTotal")
	if err != nil {
		return unknown
	}
	available, err := f.memory("MemAvailable")
	if err != nil {
		return unknown
	}
	detail := size.Format(available) + " available of " + size.Format(total)
	if available < defaultGuestMemory {
		remedy := vocab.Sprintf(ctx, "free some, or pass a smaller %s (macOS needs 4G)", memoryField)
		return Check{"memory", Warn, detail + ", and a VM takes " + size.Format(defaultGuestMemory) + " by default", remedy}
	}
	return Check{Name: "memory", Status: OK, Detail: detail}
}

// checkDisk looks at the nearest folder that exists, since the state directory is made on first use.
func checkDisk(ctx context.Context, root string) Check {
	const name = "disk"
	elsewhere := vocab.Sprintf(ctx, "choose another directory with %s or COCOON_MACOS_HOME", state.DirField)
	folder := root
	free, err := state.FreeSpace(folder)
	for errors.Is(err, fs.ErrNotExist) && folder != filepath.Dir(folder) {
		folder = filepath.Dir(folder)
		free, err = state.FreeSpace(folder)
	}
	if err == nil {
		err = unix.Access(folder+"/.", unix.W_OK)
	}
	if err != nil {
		return Check{name, Fail, fmt.Sprintf("cannot write to %s: %v", folder, cmp.Or(errors.Unwrap(err), err)), elsewhere}
	}
	detail := size.Format(free) + " free for " + root
	if free < comfortableDisk {
		remedy := vocab.Sprintf(ctx, "make room (%s), or %s", vocab.Collect, elsewhere)
		return Check{name, Warn, detail + ", and a macOS image with one VM needs about " + size.Format(comfortableDisk), remedy}
	}
	return Check{Name: name, Status: OK, Detail: detail}
}
