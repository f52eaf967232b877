package faults

import (
	"math/rand/v2"
	"slices"
	"testing"

	"cocoon-macos/internal/supervisor"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/test/harness"
)

// mountScenarios have no guest, so they show what happens on the host.
func mountScenarios() []scenario {
	const mount = "vm mount a {kit}/loader:src"
	mounts := func(n int) []stage { return []stage{func(w *world) { w.VMs["a"].Mounts = n }} }
	return []scenario{
		{name: "mount", command: mount, stages: mounts(1)},
		{name: "unmount", prepare: commands(mount), command: "vm unmount a src", stages: mounts(0), refusal: notFound},
		{name: "start-mounted-and-supervisor", prepare: commands(mount), command: "vm start a", stages: []stage{power("a", spec.Running)}, together: supervisor.Command},
		{name: "rm-mounted", prepare: commands(mount), from: spec.Running, command: "vm rm a", stages: []stage{remove("a")}},
	}
}

// servedMounts counts a VM's mounts, once its supervisor serves those that its record has.
func (l *lab) servedMounts(r store.Record) int {
	l.TB.Helper()
	harness.Eventually(l.TB, "the supervisor to serve the record's mounts", func() bool {
		run := l.store.Run(r.Name)
		return !run.QEMU.Alive() || !run.Supervisor.Alive() || len(run.Mounts) == len(r.Mounts)
	})
	return len(r.Mounts)
}

// With enough -kills it tries every step.
func TestAKilledMountOrUnmountLeavesTheGuestAsTheRecordSays(t *testing.T) {
	t.Parallel()
	k := newKit(t)
	l := newLab(t, k)
	l.WarmClone("a", "--mount", k.path("loader2")+":kept")
	mount, unmount := l.args("vm mount a {kit}/loader:src"), l.args("vm unmount a src")

	// settle waits for the supervisor to finish or undo the command, and reports whether the VM has the mount.
	settle := func() bool {
		record := l.records()[0]
		l.servedMounts(record)
		harness.Eventually(t, "the supervisor to have the guest mount", func() bool { return supervisor.Mounted(l.store.Dir.Machine("a")) })
		want := "loader2"
		if len(record.Mounts) == 2 {
			want += "loader"
		}
		if got := l.Shell("a", "cat kept/EFI/OC/OpenCore.efi src/EFI/OC/OpenCore.efi || true"); got != want {
			t.Fatalf("with the mounts %v the guest reads %q", record.Mounts, got)
		}
		return len(record.Mounts) == 2
	}
	sampleSteps := func(args []string) []int {
		tr := &tracer{}
		l.trace(tr, 0, args)
		steps := rand.New(rand.NewPCG(*seed, 0)).Perm(len(tr.steps))
		return slices.Clip(steps[:min(len(steps), *kills/20)])
	}
	mountSteps, unmountSteps := sampleSteps(mount), sampleSteps(unmount)
	for i := range max(len(mountSteps), len(unmountSteps)) {
		l.trace(&tracer{killAt: mountSteps[i%len(mountSteps)] + 1}, 0, mount)
		if !settle() {
			l.OK(mount...)
		}
		l.trace(&tracer{killAt: unmountSteps[i%len(unmountSteps)] + 1}, 0, unmount)
		if settle() {
			l.OK(unmount...)
		}
	}
	l.awaitRest()
}
