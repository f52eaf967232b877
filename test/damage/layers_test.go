package damage

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cocoon-macos/internal/size"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/test/harness"
	"cocoon-macos/test/remote"
)

// threeLayers makes the VM "mac" on the image "base:1". The snapshot "sound" ends with its first layer,
// and "late" with its second, whose path it returns.
func threeLayers(h *harness.Host) (second string) {
	h.TB.Helper()
	h.OK("image", "import", remote.Qcow2(h.TB, 1, 4*size.MiB), "base:1")
	h.OK(harness.Small("create", "mac", "base:1")...)
	write(h, "mac", "write -P 1 0 1M")
	do(h, "vm snapshot mac --tag sound")
	second = write(h, "mac", "write -P 2 1M 1M")
	do(h, "vm snapshot mac --tag late")
	write(h, "mac", "write -P 3 2M 1M")
	return second
}

func TestALayerThatIsCutShortIsRefused(t *testing.T) {
	t.Parallel()
	for name, maker := range map[string]func(*harness.Host) *harness.Host{
		"with a seal":       func(h *harness.Host) *harness.Host { return h },
		"made by a release": (*harness.Host).Released,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := harness.New(t).WithHaltingFirmware()
			second := threeLayers(maker(h))
			cut(h, second, 1)

			refused(h, filepath.Base(second)+" is damaged (it is cut short",
				"vm start mac", "vm clone mac", "vm clone mac --tag late", "vm commit mac new:1", "vm compact mac",
				"vm snapshot mac", "vm restore mac --tag late", "vm export mac "+remote.Distribution(t, remote.Options{}).Ref("mac"))
			wantProblem(h, filepath.Base(second)+": it is cut short", "affects VMs: mac\n")

			do(h, "vm stop mac", "vm clone mac --tag sound --name copy", "vm restore mac --tag sound", "vm start mac")
			refused(h, "cut short", "vm restore mac --tag late --force")
			wantState(h, "mac", spec.Running)
			do(h, "vm stop --force mac", "vm rm mac", "verify", "vm rm copy")
			h.NoVMLeft()
		})
	}
}

func TestAnImageThatIsCutShortIsRefused(t *testing.T) {
	t.Parallel()
	h := harness.New(t).WithHaltingFirmware()
	ref := remote.Distribution(t, remote.Options{}).Ref("base")
	threeLayers(h)
	do(h, "image tag base:1 "+ref, "image push "+ref)
	cut(h, layerPath(h, record(h, "mac").Disks[store.SystemIndex].Layers[0]), 4096)

	saved := filepath.Join(t.TempDir(), "saved.qcow2")
	refused(h, "image pull --force", "vm start mac", "vm create base:1", "vm create "+ref, "vm commit mac new:1", "image push "+ref)
	h.Says(conflict, "is damaged", "image", "save", "base:1", saved)
	do(h, "image pull --force "+ref, "verify", "vm start mac")
}

func TestATopThatIsCutShortIsNotFrozen(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	threeLayers(h)
	cut(h, h.Inspect("mac").Disk, 64*size.KiB)
	refused(h, "cut short", "vm snapshot mac", "vm clone mac", "vm commit mac new:1")
	do(h, "vm restore mac", "verify")
}

func TestUnsoundTablesAreNeverMerged(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	second := threeLayers(h)
	do(h, "vm snapshot mac --delete --tag sound", "vm snapshot mac --delete --tag late")
	// The layer's only L2 table is its fifth cluster. The entry for 1 MiB now shares the next one's data.
	const lowestBitOfCluster = 4<<16 + 17*8 + 5
	flip(h, second, lowestBitOfCluster)
	before := h.Inspect("mac").Layers
	refused(h, "its tables are unsound", "vm compact mac", "vm commit mac new:1", "vm export mac "+remote.Distribution(t, remote.Options{}).Ref("mac"))
	wantProblem(h, filepath.Base(second)+": its tables are unsound")

	flip(h, second, lowestBitOfCluster)
	do(h, "vm compact mac", "verify")
	if after := h.Inspect("mac").Layers; after >= before {
		t.Errorf("compact left %d of %d layers", after, before)
	}
	write(h, "mac", "read -P 2 1M 1M")
}

// misname changes a digit of a name wherever a record has it, and returns a function that undoes that.
func misname(h *harness.Host, recordPath, name string) (repair func()) {
	h.TB.Helper()
	path := filepath.Join(h.Dir, recordPath)
	good := harness.Must[[]byte](h.TB)(os.ReadFile(path))
	wrong := []byte(name)
	const digit = 10
	wrong[digit] = '0'
	if name[digit] == '0' {
		wrong[digit] = '1'
	}
	harness.Check(h.TB, os.WriteFile(path, []byte(strings.ReplaceAll(string(good), name, string(wrong))), 0o600))
	return func() { harness.Check(h.TB, os.WriteFile(path, good, 0o600)) }
}

func TestNothingIsCollectedWhileARecordNamesAMissingFile(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	second := threeLayers(h)
	h.OK("image", "import", remote.Qcow2(t, 2, size.MiB), "lone:1")
	h.OK(harness.Small("create", "loaded", "base:1", "--opencore", harness.MockLoader(t, "mock"))...)
	lone := "sha256-" + strings.TrimPrefix(harness.JSON[struct{ ID string }](h, "image", "inspect", "lone:1").ID, "sha256:")

	for _, c := range []struct{ vm, record, name, words string }{
		{"mac", "machines/mac/record.json", filepath.Base(second), `vm "mac" is broken`},
		{"loaded", "machines/loaded/record.json", string(record(h, "loaded").Hardware.Loader), `vm "loaded" is broken`},
		{"", "images/lone%3A1.json", lone, `the image "lone:1" is broken`},
	} {
		do(h, "vm clone mac --tag sound --name spare")
		layers, loaders := h.Layers(), h.Files("loaders")
		repair := misname(h, c.record, c.name)
		if c.vm != "" {
			wantState(h, c.vm, spec.Broken)
			refused(h, c.words, "vm compact spare")
		} else {
			h.Says(0, c.words, "image", "list")
		}
		refused(h, c.words, "gc")
		h.Says(0, "no layer was removed", "vm", "rm", "spare")
		wantProblem(h, "is missing")
		if !slices.Equal(h.Layers(), layers) || !slices.Equal(h.Files("loaders"), loaders) {
			t.Errorf("beside %s, files were collected", c.record)
		}
		repair()
		do(h, "gc", "verify")
	}
}

func TestAVMThatLostALayerCanBeRestoredOrRemoved(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	threeLayers(h)
	harness.Check(t, os.Remove(h.Inspect("mac").Disk))
	refused(h, `vm "mac" is broken`, "vm start mac", "vm snapshot mac", "vm clone mac", "vm commit mac new:1", "vm compact mac")
	do(h, "vm stop mac", "vm restore mac", "gc", "verify")
	wantState(h, "mac", spec.Stopped)

	harness.Check(t, os.Remove(h.Inspect("mac").Disk))
	do(h, "vm rm mac", "image rm base:1")
	if left := h.Files("layers"); len(left) > 0 {
		t.Errorf("%q are left", left)
	}
}

// A server of the release may run on beside this build.
func TestAReleaseCanUseWhatHasSeals(t *testing.T) {
	t.Parallel()
	h := harness.New(t).WithHaltingFirmware()
	released := h.Released()
	threeLayers(h)
	do(h, "vm set mac --suspendable --memory 128", "vm start mac", "vm suspend mac", "vm snapshot mac --tag unsynced")
	do(released, "verify", "gc", "vm clone --warm mac --name warm", "vm stop --force mac", "vm snapshot mac --delete --tag sound")
	do(h, "verify", "vm rm warm")
	do(released, "vm compact mac")
	do(h, "verify", "vm start mac")
	do(released, "vm rm mac", "image rm base:1")
	do(h, "gc")
	if left := h.Files("layers"); len(left) > 0 {
		t.Errorf("%q are left", left)
	}
}
