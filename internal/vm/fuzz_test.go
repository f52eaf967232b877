package vm

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/network"
	"cocoon-macos/internal/opencore"
	"cocoon-macos/internal/process"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/supervisor"
)

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func encode[T any](tb testing.TB, value T) []byte {
	tb.Helper()
	data, err := json.Marshal(value)
	check(tb, err)
	return data
}

// storeSample returns a Manager whose VM "mac" has a record with every part filled in, and no layers.
func storeSample(tb testing.TB) (*Manager, Record) {
	tb.Helper()
	m, err := Open(tb.TempDir())
	check(tb, cmp.Or(err, m.Dir.Init(), os.Mkdir(string(m.Dir.Machine("mac")), 0o700)))
	identity, err := opencore.NewIdentity(opencore.DefaultModel)
	check(tb, err)
	name := func(n int) layer.Name { return layer.Name(fmt.Sprintf("%016x.qcow2", n)) }
	frozen := Disks{{"nvram", nvramPort, 4096, layer.Stack{name(1)}}, {"system", qemu.SystemPort, 1 << 30, layer.Stack{name(2)}}}
	disks := slices.Clone(frozen)
	disks[nvramIndex].Layers, disks[systemIndex].Layers = layer.Stack{name(1), name(7)}, layer.Stack{name(2), name(3), name(4)}
	r := Record{
		Version: recordVersion, Name: "mac", VMID: "0123456789abcdef", Accel: Auto, Net: network.Config{Mode: network.User},
		Hardware: Hardware{CPUs: 2, MemoryMiB: 512, Identity: identity, Firmware: name(5)},
		SSH:      &network.Port{Addr: netip.MustParseAddr("127.0.0.1"), Guest: network.SSHPort},
		Disks:    disks, Snapshots: []Snapshot{{Tag: "s", Disks: frozen}},
		Installer: &Installer{Disk: Disk{"installer", 0, 1 << 20, layer.Stack{name(6)}}},
		Saved:     &Saved{Stream: "0123456789abcdef.stream", Disks: frozen},
	}
	check(tb, os.WriteFile(m.Dir.Machine("mac").Path(state.Record), encode(tb, r), 0o600))
	_, err = m.read("mac")
	check(tb, err)
	return m, r
}

func FuzzRecord(f *testing.F) {
	m, sample := storeSample(f)
	good := string(encode(f, sample))
	for _, edit := range [][2]string{
		{"", ""},
		{`"version":1`, `"version":2`},
		{`"disks":[`, `"disks":[{},`},
		{`03.qcow2`, `03.qcow2/../../x`},
		{`03.qcow2`, `02.qcow2`},
		{`04.qcow2`, `03.qcow2`},
		{`04.qcow2`, `01.qcow2`},
		{`0000000000000004.qcow2`, "sha256-" + strings.Repeat("a", 64) + ".qcow2"},
	} {
		f.Add([]byte(strings.Replace(good, edit[0], edit[1], 1)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		check(t, os.WriteFile(m.Dir.Machine("mac").Path(state.Record), data, 0o600))
		list, err := m.List()
		if err != nil || len(list) != 1 {
			t.Fatalf("listed %+v (%v)", list, err)
		}
		r, unusable := m.read("mac")
		if _, err := m.roots(); (err != nil) != (unusable != nil) || (list[0].Error != "") != (unusable != nil) {
			t.Fatalf("reading says %v, the roots %v, and the list %q", unusable, err, list[0].Error)
		}
		if unusable != nil {
			return
		}
		for _, file := range r.Files() {
			if filepath.Dir(m.Layers.Path(file)) != m.Dir.Layers() {
				t.Errorf("%q is outside the store", file)
			}
		}
		// A guest must never write to an image, or to a layer that something lies on or a snapshot has.
		r.Saved = nil
		for _, disk := range r.Disks {
			top := disk.Layers.Top()
			if others := slices.DeleteFunc(r.Files(), func(file layer.Name) bool { return file != top }); top.IsImage() || len(others) > 1 {
				t.Errorf("the top %s is not the disk's own", top)
			}
		}
		r.mergeable(nil)
		spec, err := (&held{m: m, Record: r}).spec(t.Context(), m.Dir.Machine("mac"), supervisor.Boot{}, network.Attachment{})
		if err == nil && len(spec.Args()) == 0 {
			t.Error("QEMU gets no arguments")
		}
	})
}

func FuzzRunFile(f *testing.F) {
	m, r := storeSample(f)
	r.Saved = nil
	check(f, os.WriteFile(m.Dir.Machine("mac").Path(state.Record), encode(f, r), 0o600))
	stale := process.ID{PID: os.Getpid(), Start: 1, Boot: "an earlier boot"}
	f.Add(encode(f, supervisor.Run{Version: 1, QEMU: stale, Supervisor: stale, SSH: r.SSH, VNC: netip.MustParseAddrPort("127.0.0.1:5901")}))
	f.Add([]byte(`{"version":1,"qemu":{"pid":-1},"last_exit":{"reason":"crash"}}`))
	f.Add([]byte(`{"version":2,"qemu":{"pid":1}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		check(t, os.WriteFile(m.Dir.Machine("mac").Path(state.Run), data, 0o600))
		// No run file can make a VM of another process, or break it.
		if info, err := m.Inspect("mac"); err != nil || info.State != Stopped || info.PID != 0 || info.VNC != -1 {
			t.Errorf("it is %+v (%v)", info, err)
		}
	})
}

func FuzzParseDataDisk(f *testing.F) {
	for _, seed := range []string{"size=20G", " Name = work , SIZE=1.5t", "size=1G,size=2G", "name=../x,size=1G", "size=,", "="} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		disk, err := ParseDataDisk(text)
		if err != nil {
			if fault.KindOf(err) != fault.Invalid {
				t.Errorf("%v is of the kind %s", err, fault.KindOf(err))
			}
			return
		}
		plain := fmt.Sprintf("size=%d", disk.Size)
		if disk.Name != "" {
			plain += ",name=" + disk.Name
		}
		if again, err := ParseDataDisk(plain); again != disk || err != nil || strings.Contains(disk.Name, "/") {
			t.Errorf("%q is %+v, and %q is %+v (%v)", text, disk, plain, again, err)
		}
	})
}
