package power

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/network"
	"cocoon-macos/internal/opencore"
	"cocoon-macos/internal/process"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/supervisor"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/status"
	"cocoon-macos/internal/vm/store"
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

// storeSample returns a Store whose VM "mac" has a record with every part filled in, and no layers.
func storeSample(tb testing.TB) (*store.Store, store.Record) {
	tb.Helper()
	s, err := store.Open(tb.TempDir())
	check(tb, err)
	check(tb, s.Dir.Init())
	check(tb, os.Mkdir(string(s.Dir.Machine("mac")), 0o700))
	identity, err := opencore.NewIdentity(opencore.DefaultModel)
	check(tb, err)
	name := func(n int) layer.Name { return layer.Name(fmt.Sprintf("%016x.qcow2", n)) }
	frozen := store.Disks{
		{Name: "nvram", Port: store.NVRAMPort, Size: 4096, Layers: layer.Stack{name(1)}},
		{Name: "system", Port: qemu.SystemPort, Size: 1 << 30, Layers: layer.Stack{name(2)}},
	}
	disks := slices.Clone(frozen)
	disks[store.NVRAMIndex].Layers, disks[store.SystemIndex].Layers = layer.Stack{name(1), name(7)}, layer.Stack{name(2), name(3), name(4)}
	r := store.Record{
		Version: 1, Name: "mac", VMID: "0123456789abcdef",
		Config: spec.Config{
			Accel: spec.Auto, Net: network.Config{Mode: network.User},
			Hardware: spec.Hardware{CPUs: 2, MemoryMiB: 512, Identity: identity, Firmware: name(5)},
			SSH:      &network.Port{Addr: netip.MustParseAddr("127.0.0.1"), Guest: network.SSHPort},
		},
		Disks: disks, Snapshots: []store.Snapshot{{Tag: "s", Disks: frozen}},
		Installer: &store.Installer{Disk: store.Disk{Name: "installer", Size: 1 << 20, Layers: layer.Stack{name(6)}}},
		Saved:     &store.Saved{Stream: "0123456789abcdef.stream", Disks: frozen},
	}
	check(tb, os.WriteFile(s.Dir.Machine("mac").Path(state.Record), encode(tb, r), 0o600))
	for _, file := range r.Files() {
		check(tb, os.WriteFile(s.Layers.Path(file), nil, 0o600))
	}
	_, err = s.ReadComplete("mac")
	check(tb, err)
	return s, r
}

func FuzzRecord(f *testing.F) {
	s, sample := storeSample(f)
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
		check(t, os.WriteFile(s.Dir.Machine("mac").Path(state.Record), data, 0o600))
		list, err := status.List(t.Context(), s)
		if err != nil || len(list) != 1 {
			t.Fatalf("listed %+v (%v)", list, err)
		}
		_, broken := s.ReadComplete("mac")
		if _, err := s.Roots(); (err != nil) != (broken != nil) || (list[0].Error != "") != (broken != nil) {
			t.Fatalf("reading says %v, the roots %v, and the list %q", broken, err, list[0].Error)
		}
		r, unusable := s.Read("mac")
		if unusable != nil {
			return
		}
		for _, file := range r.Files() {
			if filepath.Dir(s.Layers.Path(file)) != s.Dir.Layers() {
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
		machine, err := describeMachine(t.Context(), &store.Locked{Store: s, Record: r}, s.Dir.Machine("mac"), supervisor.Boot{}, network.Attachment{})
		if err == nil && len(machine.Args()) == 0 {
			t.Error("QEMU gets no arguments")
		}
	})
}

func FuzzRunFile(f *testing.F) {
	s, r := storeSample(f)
	r.Saved = nil
	check(f, os.WriteFile(s.Dir.Machine("mac").Path(state.Record), encode(f, r), 0o600))
	stale := process.ID{PID: os.Getpid(), Start: 1, Boot: "an earlier boot"}
	f.Add(encode(f, supervisor.Run{Version: 1, QEMU: stale, Supervisor: stale, Ports: supervisor.Ports{SSH: r.SSH}, VNC: netip.MustParseAddrPort("127.0.0.1:5901")}))
	f.Add([]byte(`{"version":1,"qemu":{"pid":-1},"last_exit":{"reason":"crash"}}`))
	f.Add([]byte(`{"version":2,"qemu":{"pid":1}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		check(t, os.WriteFile(s.Dir.Machine("mac").Path(state.Run), data, 0o600))
		// No run file can make a VM of another process, or break it.
		if info, err := status.Inspect(t.Context(), s, "mac"); err != nil || info.State != spec.Stopped || info.PID != 0 || info.VNC != -1 {
			t.Errorf("it is %+v (%v)", info, err)
		}
	})
}
