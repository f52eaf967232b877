package host

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
)

const (
	intel       = "vendor_id\t: GenuineIntel\nmodel name\t: Xeon\nflags\t\t: sse4_2 avx avx2 vmx constant_tsc nonstop_tsc\nvmx flags\t: ept\n"
	clocksource = "sys/devices/system/clocksource/clocksource0/current_clocksource"
	ignoreMSRs  = "sys/module/kvm/parameters/ignore_msrs"
)

// machine takes pairs of a path and its content.
func machine(pairs ...string) facts {
	root := fstest.MapFS{}
	for i := 0; i < len(pairs); i += 2 {
		root[pairs[i]] = &fstest.MapFile{Data: []byte(pairs[i+1])}
	}
	return facts{root}
}

func want(t *testing.T, check Check, status Status, words string) {
	t.Helper()
	if check.Status != status || !strings.Contains(check.Detail+" "+check.Remedy, words) || (check.Remedy == "") != (status == OK) {
		t.Errorf("got %+v, want %s with %q", check, status, words)
	}
}

func TestKVMNeedsTheDeviceAndTheFlag(t *testing.T) {
	opens := func(err error) func() error { return func() error { return err } }
	cpu := func(flag string) facts { return machine("proc/cpuinfo", strings.Replace(intel, "vmx", flag, 1)) }
	want(t, cpu("vmx").kvm(opens(nil)), OK, "usable")
	want(t, cpu("svm").kvm(opens(nil)), OK, "usable")
	want(t, cpu("hypervisor").kvm(opens(nil)), Fail, "nested")
	want(t, cpu("vmx").kvm(opens(fs.ErrNotExist)), Fail, "modprobe")
	want(t, cpu("vmx").kvm(opens(fs.ErrPermission)), Fail, "usermod")
}

func TestCPUChecks(t *testing.T) {
	want(t, machine("proc/cpuinfo", intel).cpu(), OK, "Xeon")
	want(t, machine("proc/cpuinfo", strings.Replace(intel, "avx2", "", 1)).cpu(), Fail, "lacks avx2")
	want(t, machine("proc/cpuinfo", intel, clocksource, "tsc\n").clock(), OK, "invariant")
	want(t, machine("proc/cpuinfo", intel, clocksource, "hpet\n").clock(), Warn, "hpet")
	want(t, machine("proc/cpuinfo", strings.Replace(intel, "nonstop_tsc", "", 1)).clock(), Warn, "nonstop_tsc")

	amd := strings.Replace(intel, "GenuineIntel", "AuthenticAMD", 1)
	want(t, machine("proc/cpuinfo", amd, ignoreMSRs, "N\n").amdMSRs()[0], Fail, "ignore_msrs=1")
	want(t, machine("proc/cpuinfo", amd, ignoreMSRs, "Y\n").amdMSRs()[0], OK, "is on")
	if checks := machine("proc/cpuinfo", intel).amdMSRs(); checks != nil {
		t.Errorf("Intel gets %v", checks)
	}
}

func TestMemoryCheck(t *testing.T) {
	want(t, machine("proc/meminfo", "MemTotal:  33554432 kB\nMemAvailable: 16777216 kB\n").room(), OK, "16GiB available of 32GiB")
	want(t, machine("proc/meminfo", "MemTotal:  33554432 kB\nMemAvailable: 1048576 kB\n").room(), Warn, "--memory")
	want(t, machine().room(), Warn, "unknown")
}

func TestOVMFNeedsBothFiles(t *testing.T) {
	const code, vars = "usr/share/OVMF/OVMF_CODE_4M.fd", "usr/share/OVMF/OVMF_VARS_4M.fd"
	want(t, machine(code, "", vars, "").firmware(), OK, "/"+code)
	want(t, machine(code, "", "usr/share/OVMF/OVMF_VARS.fd", "").firmware(), Fail, "apt-get install ovmf")
}

func TestQEMUCheck(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	want(t, checkQEMU(t.Context()), Fail, "apt-get install qemu-system-x86")
	for script, status := range map[string]Status{
		"echo QEMU emulator version 6.2.0":  Fail,
		"echo QEMU emulator version 7.1.0":  Fail,
		"echo QEMU emulator version 7.2.22": OK,
		"echo QEMU emulator version 10.0.3": OK,
		"exit 1":                            Fail,
	} {
		if err := os.WriteFile(filepath.Join(dir, "qemu-system-x86_64"), []byte("#!/bin/sh\n"+script), 0o755); err != nil {
			t.Fatal(err)
		}
		want(t, checkQEMU(t.Context()), status, "version")
	}
}

func TestDiskCheckMakesNothing(t *testing.T) {
	dir := t.TempDir()
	if check := checkDisk(filepath.Join(dir, "not", "yet")); check.Status == Fail || !strings.Contains(check.Detail, "free for") {
		t.Errorf("got %+v", check)
	}
	if made, _ := os.ReadDir(dir); len(made) > 0 {
		t.Errorf("made %v", made)
	}
	if err := os.WriteFile(filepath.Join(dir, "file"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	want(t, checkDisk(filepath.Join(dir, "file")), Fail, "--state-dir")
}
