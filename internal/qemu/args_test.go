package qemu

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cocoon-macos/internal/host"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func plainMac() Spec {
	return Spec{
		Name: "mac", Accel: KVM, CPUs: 4, Memory: Memory{MiB: 8192}, IOUring: true,
		Firmware: Drive{ID: "firmware", Files: []string{"/usr/share/OVMF/OVMF_CODE_4M.fd"}, Raw: true, ReadOnly: true},
		NVRAM:    Drive{ID: "nvram", Files: []string{"layers/nvram.qcow2"}},
		Disks: []Disk{
			{Drive: Drive{ID: "loader", Files: []string{"machines/mac/boot.img"}, Raw: true}, Port: LoaderPort, BootIndex: 1},
			{Drive: Drive{ID: "sata4", Files: []string{"layers/image.qcow2", "layers/top.qcow2"}}, Port: SystemPort, BootIndex: 2},
		},
		NIC: NIC{MAC: "02:00:00:00:00:01"}, SerialLog: "machines/mac/serial.log",
	}
}

// The golden files are the hardware that is known to boot macOS. No test here can show
// that a change to them still does.
func TestArgsAreTheKnownGoodHardware(t *testing.T) {
	for name, change := range map[string]func(*Spec){
		"default": func(*Spec) {},
		"tap": func(s *Spec) {
			s.NIC.Tap = true
			s.NIC.MTU = 1450
			s.ExitOnReboot = true
			s.Memory.Hugepages = true
			s.SMC = true
			s.VNCSocket = "machines/mac/vnc.sock"
			s.VNCAuth = true
		},
		"warm": func(s *Spec) {
			s.TSCFrequency = 2_400_000_000
			s.Incoming = true
			s.Memory.File = "layers/a,b.ram"
		},
		"lazy": func(s *Spec) {
			s.Disks[1].Sockets = map[string]string{s.Disks[1].Files[0]: "downloads/key/nbd.sock"}
		},
		"install": func(s *Spec) {
			s.Accel = TCG
			s.IOUring = false
			s.Disks[1].SSD = true
			s.SerialLog = "a,b=c/serial.log"
			s.Disks = append(s.Disks, Disk{Drive: Drive{ID: "installer", Files: []string{"layers/iso.qcow2"}, ReadOnly: true}, CD: true, BootIndex: 3})
		},
	} {
		spec := plainMac()
		change(&spec)
		got := strings.ReplaceAll(strings.Join(spec.Args(), " "), " -", "\n-") + "\n"
		path := filepath.Join("testdata", name+".args")
		if *update {
			if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if want, err := os.ReadFile(path); err != nil || got != string(want) {
			t.Errorf("the arguments differ from %s (%v):\n%s", path, err, got)
		}
	}
}

func TestDoctorLooksForEveryDevice(t *testing.T) {
	spec := plainMac()
	spec.Disks = append(spec.Disks, Disk{Drive: Drive{ID: "installer", Files: []string{"iso"}}, CD: true})
	args := spec.Args()
	for i, arg := range args {
		if arg != "-device" {
			continue
		}
		var d device
		if err := json.Unmarshal([]byte(args[i+1]), &d); err != nil {
			t.Fatal(err)
		}
		if !slices.Contains(host.QEMUDevices, d.Driver) {
			t.Errorf("host.QEMUDevices lacks %s", d.Driver)
		}
	}
}

func TestSocketsCarryTheOddFactor(t *testing.T) {
	for cpus, want := range map[int]string{
		2: "2,sockets=1,cores=1,threads=2", 6: "6,sockets=3,cores=1,threads=2",
		12: "12,sockets=3,cores=2,threads=2", 16: "16,sockets=1,cores=8,threads=2", 40: "40,sockets=5,cores=4,threads=2",
	} {
		spec := plainMac()
		spec.CPUs = cpus
		if args := spec.Args(); args[slices.Index(args, "-smp")+1] != want {
			t.Errorf("%d CPUs: %q, want %q", cpus, args[slices.Index(args, "-smp")+1], want)
		}
	}
}

func TestLastErrorSkipsNoiseAndRegisters(t *testing.T) {
	path := filepath.Join(t.TempDir(), "qemu.log")
	log := "qemu: warning: TCG doesn't support requested feature: x\nKVM internal error. Suberror: 1\nemulation failure\nEAX=0 EBX=0\nCode=00\n"
	if err := os.WriteFile(path, []byte(log), 0o600); err != nil {
		t.Fatal(err)
	}
	if got := LastError(path); got != "KVM internal error. Suberror: 1; emulation failure" {
		t.Errorf("got %q", got)
	}
}
