package snapshots

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/gc"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/test/harness"
	"cocoon-macos/test/remote"
)

func write(h *harness.Host, name, command string) {
	h.TB.Helper()
	harness.Tool(h.TB, "qemu-io", "-f", "qcow2", "-c", command, h.Inspect(name).Disk)
}

func TestStacksStayShallow(t *testing.T) {
	t.Parallel()
	h := harness.New(t).WithHaltingFirmware()
	h.OK(harness.Small("create", "mac", harness.BlankDisk(t))...)
	depths := func(want ...int) {
		t.Helper()
		var got []int
		for _, info := range harness.JSON[[]spec.Status](h, "vm", "ls", "-o", "json") {
			got = append(got, info.Layers)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("the depths are %v, want %v", got, want)
		}
	}
	write(h, "mac", "write -P 1 0 1M")
	for _, name := range []string{"x", "y", "z"} {
		h.OK("vm", "clone", "mac", "--name", name)
	}
	depths(3, 3, 3, 3)

	for _, tag := range []string{"a", "b", "c"} {
		write(h, "mac", "write -P 2 0 4k")
		h.OK("vm", "snapshot", "mac", "--tag", tag)
	}
	h.Prints("mac", "vm", "compact", "mac")
	depths(6, 3, 3, 3)
	h.Prints("a", "vm", "snapshot", "mac", "--delete", "--tag", "a")
	h.OK("vm", "snapshot", "mac", "--delete", "--tag", "c")
	h.OK("vm", "compact", "mac")
	depths(4, 3, 3, 3) // the image, what the clones share, snapshot b, and the top
	h.OK("vm", "rm", "x", "y", "z")
	h.OK("vm", "snapshot", "mac", "--delete", "--tag", "b")
	h.OK("vm", "compact", "mac")
	depths(2)
	write(h, "mac", "read -P 2 0 4k")
	write(h, "mac", "read -P 1 4k 1020k")
}

func TestDeepStacksWarnAndThenRefuse(t *testing.T) {
	t.Parallel()
	h := harness.New(t).WithHaltingFirmware()
	h.OK(harness.Small("create", "mac", harness.BlankDisk(t))...)
	m := harness.Must[*engine.Engine](t)(engine.Open(engine.Config{StateDir: h.Dir}))
	deepen := func(to int) {
		for info := h.Inspect("mac"); info.Layers < to; info = harness.Must[spec.Status](t)(m.Inspect(t.Context(), "mac")) {
			alone := fmt.Sprintf(`json:{"driver":"qcow2","backing":null,"file":{"driver":"file","filename":%q}}`, info.Disk)
			harness.Tool(t, "qemu-io", "-t", "unsafe", "-c", fmt.Sprintf("write -P %d %dk 64k", info.Layers, 64*info.Layers), alone)
			tag := harness.Must[string](t)(m.TakeSnapshot(t.Context(), "mac", ""))
			harness.Check(t, m.DeleteSnapshot(t.Context(), "mac", tag))
		}
	}
	deepen(layer.WarnDepth - 1)
	if result := h.Says(0, "", "vm", "snapshot", "mac", "--tag", "early"); result.Stderr != "" {
		t.Errorf("it warned early: %s", result.Stderr)
	}
	write(h, "mac", "write 0 4k")
	h.Says(0, "has a disk of 50 layers", "vm", "snapshot", "mac")
	deepen(layer.MaxDepth)
	write(h, "mac", "write 0 4k")
	h.Says(4, "limit of 128 layers; delete the snapshots and clones that you no longer need and run `vm compact`", "vm", "snapshot", "mac")
	h.OK("vm", "start", "mac")
	h.Says(4, "stop it before you compact", "vm", "compact", "mac")
	h.OK("vm", "stop", "--force", "mac")
	h.OK("vm", "commit", "mac", "deep:1") // the other remedy must work at the limit too
	h.OK("vm", "compact", "mac")
	if depth := h.Inspect("mac").Layers; depth != 4 {
		t.Errorf("%d layers are left, want the image, two snapshots and the top", depth)
	}
	write(h, "mac", "read -P 100 6400k 64k")
}

func TestRefusalsChangeNothing(t *testing.T) {
	t.Parallel()
	h := harness.New(t).WithHaltingFirmware()
	h.OK(harness.Small("create", "mac", harness.BlankDisk(t))...)
	h.Says(3, "has no snapshot", "vm", "restore", "mac")
	h.OK("vm", "snapshot", "mac", "--tag", "a")
	write(h, "mac", "write 0 4k")
	before, layers := h.OK("vm", "inspect", "mac"), h.Files("layers")
	for line, code := range map[string]int{
		"snapshot mac --tag a": 4, "snapshot mac --tag ../a": 2, "snapshot mac --delete": 2, "snapshot mac --delete --tag b": 3,
		"restore mac --tag b": 3, "restore mac --vnc 1 --vnc-listen 0.0.0.0": 2, "commit mac Not//AName": 2, "export mac no-host:1": 2,
		"clone gone": 3, "clone mac --name mac": 4, "clone mac --tag b": 3, "clone mac --cpus 3": 2, "clone mac --storage 32M": 2,
		"clone mac --vnc 1 --vnc-listen 0.0.0.0": 2, "clone mac --warm": 4,
		"set mac": 2, "set mac --cpus 3": 2, "set mac --cpus 8 --storage 32M": 2, "set mac --installer /no/such.iso": 3,
	} {
		h.Says(code, "error: ", append([]string{"vm"}, strings.Fields(line)...)...)
	}
	h.Prints(before, "vm", "inspect", "mac")
	if now := h.Files("layers"); !slices.Equal(now, layers) || len(h.Files("machines")) != 1 {
		t.Errorf("the layers went from %q to %q", layers, now)
	}
}

func TestSetChangesWhatItIsToldAndNoMore(t *testing.T) {
	t.Parallel()
	h := harness.New(t).WithHaltingFirmware()
	h.OK(harness.Small("create", "mac", harness.BlankDisk(t), "-p", "18080:80")...)
	write(h, "mac", "write -P 9 0 4k")
	h.Prints("mac", "vm", "set", "mac", "--cpus", "6", "--storage", "1G", "--ssh-port", "2222", "--ssh-user", "ci")
	if info := h.Inspect("mac"); info.CPUs != 6 || info.Memory != "512" || info.Storage != size.GiB || len(info.Publish) != 1 {
		t.Errorf("%+v", info)
	}
	h.Prints("VNC -   SSH: ssh -p 2222 ci@localhost", "vm", "console", "mac")
	write(h, "mac", "read -P 9 0 4k")
	write(h, "mac", "write 1023M 1M")

	h.OK("vm", "set", "mac", "--publish", "none", "--ssh-port", "0", "--cpus", "2")
	h.OK("vm", "start", "mac")
	h.Says(4, "stop it before", "vm", "set", "mac", "--memory", "1G")
	h.OK("vm", "set", "mac", "--ssh-port", "auto")
	if info := h.Inspect("mac"); info.SSHPort == 0 || len(info.Publish) != 0 {
		t.Errorf("%+v", info)
	}
}

func TestDFAndVerifyLookAcrossVMsAndImages(t *testing.T) {
	t.Parallel()
	h := harness.New(t).WithHaltingFirmware()
	h.OK("image", "import", remote.Qcow2(t, 1, 16*size.MiB), "base:1")
	h.OK(harness.Small("create", "a", "base:1")...)
	h.OK(harness.Small("create", "bystander", harness.BlankDisk(t))...)
	write(h, "a", "write 0 8M")
	shared := h.Inspect("a").Disk
	h.OK("vm", "clone", "a", "--name", "b")
	write(h, "b", "write 0 4M")
	h.OK("vm", "snapshot", "b", "--tag", "s")
	h.OK("vm", "clone", "b", "--name", "c")
	write(h, "c", "write 0 2M")

	usage := harness.JSON[gc.Usage](h, "df", "-o", "json")
	var got []string
	for _, use := range usage.Items {
		got = append(got, fmt.Sprintf("%s %s %d %d", use.Kind, use.Name, use.Size/size.MiB/2*2, use.Frees/size.MiB/2*2))
	}
	if want := []string{"image base:1 16 0", "vm a 24 0", "vm b 28 0", "snapshot b:s 28 0", "vm bystander 0 0", "vm c 30 2"}; !slices.Equal(got, want) {
		t.Errorf("df, in MiB rounded down to even: %q, want %q", got, want)
	}
	h.OK("vm", "rm", "c")
	if after := harness.JSON[gc.Usage](h, "df", "-o", "json"); usage.Total-after.Total != usage.Items[5].Frees {
		t.Errorf("df promised %d bytes, and rm freed %d", usage.Items[5].Frees, usage.Total-after.Total)
	}

	h.OK("verify")
	damage := func(path string, at int64) {
		harness.Check(t, os.Chmod(path, 0o600))
		file := harness.Must[*os.File](t)(os.OpenFile(path, os.O_WRONLY, 0))
		defer file.Close()
		harness.Must[int](t)(file.WriteAt([]byte("\x80\x00\x00\x00\x00\x00\x02\x00"), at))
	}
	base := strings.Replace(h.Inspect("a").ImageDigest, ":", "-", 1) + ".qcow2"
	damage(h.Dir+"/layers/"+base, size.MiB)
	damage(shared, 3<<16) // its L1 table
	said := h.Says(1, "problems found: 2", "verify").Stdout
	for _, want := range []string{base + ": its content no longer matches", "affects VMs: a, b\n  affects images: base:1\n", "layer " + filepath.Base(shared)} {
		if !strings.Contains(said, want) || strings.Contains(said, "bystander") {
			t.Errorf("verify does not say %q:\n%s", want, said)
		}
	}
}

func TestExportIsWhatPullReads(t *testing.T) {
	t.Parallel()
	h, ref := harness.New(t), remote.Distribution(t, remote.Options{}).Ref("flat")
	h.OK(harness.Small("create", "mac", remote.Qcow2(t, 2, size.MiB), "--storage", "32M")...)
	write(h, "mac", "write -P 5 20M 4k")
	digest := h.OK("vm", "export", "mac", ref, "--local-name", "local:1")
	other := harness.New(t)
	other.OK(harness.Small("create", "far", strings.TrimSuffix(ref, ":flat")+"@"+digest)...)
	far := other.Inspect("far")
	harness.Tool(t, "qemu-img", "compare", far.Disk, h.Inspect("mac").Disk)
	if local := h.OK("image", "inspect", "local:1"); far.Layers != 2 || far.Storage != 32*size.MiB || !strings.Contains(local, far.ImageDigest) {
		t.Errorf("far: %+v\nlocal: %s", far, local)
	}
}
