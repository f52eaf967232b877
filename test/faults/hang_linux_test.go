package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"cocoon-macos/internal/process"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/supervisor"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/test/harness"
)

const timedOut = 124

func (l *lab) freeze(id process.ID) {
	l.TB.Helper()
	harness.Check(l.TB, id.Signal(syscall.SIGSTOP))
	harness.Eventually(l.TB, "a process to stop", id.Stopped)
}

// blockedSnapshot stops the QEMU of "a", and returns a snapshot that holds the VM's lock and waits for it.
func (l *lab) blockedSnapshot() (*harness.Running, process.ID) {
	l.TB.Helper()
	l.freeze(l.runFile("a").QEMU)
	snapshot := l.Start(l.Command("vm", "snapshot", "a", "--tag", "never"))
	id := harness.Must[process.ID](l.TB)(process.Identify(snapshot.Process.Pid))
	l.TB.Cleanup(func() { _ = id.Signal(syscall.SIGKILL) })
	harness.Eventually(l.TB, "the snapshot to take the lock", func() bool {
		return strings.Contains(l.store.Dir.Holder(state.MachineLock("a")).What, fmt.Sprintf("process %d ", id.PID))
	})
	return snapshot, id
}

func (l *lab) gaveUpOn(result harness.Result, id process.ID) {
	l.TB.Helper()
	named := fmt.Sprintf("process %d (", id.PID)
	if result.Code != timedOut || strings.Count(result.Stderr, named) < 2 || !strings.Contains(result.Stderr, "is stopped") {
		l.TB.Errorf("want a notice and a timeout that name the stopped process %d, got %+v", id.PID, result)
	}
}

func TestAStoppedQEMUHangsNoCommand(t *testing.T) {
	t.Parallel()
	l, model := newRunningLab(t)
	qemu := l.runFile("a").QEMU
	snapshot, _ := l.blockedSnapshot()
	screenshot := l.Start(l.Command("vm", "screenshot", "a", filepath.Join(t.TempDir(), "screen.png")))
	verify := l.Start(l.Command("verify"))
	l.gaveUpOn(snapshot.Result(), qemu)
	l.gaveUpOn(screenshot.Result(), qemu)
	if result := verify.Result(); result.Code < 0 {
		t.Errorf("verify hung: %+v", result)
	}
	harness.Check(t, qemu.Signal(syscall.SIGCONT))
	l.expect("once QEMU goes on", model)

	snapshot, _ = l.blockedSnapshot()
	l.do("vm rm a")
	snapshot.Result()
	if qemu.Alive() {
		t.Error("rm left QEMU")
	}
	l.do("verify")
}

func TestForceEndsAVMWhoeverHoldsItsLock(t *testing.T) {
	t.Parallel()
	l, model := newRunningLab(t)
	stages := stagesOf(model, power("a", spec.Stopped))
	stopped := stages[len(stages)-1]
	whole := func(when string) {
		t.Helper()
		l.awaitRest()
		l.expect(when, stopped)
		l.do("verify", "vm start a")
	}

	snapshot, _ := l.blockedSnapshot()
	l.do("vm stop --force a")
	l.expectExit("a", supervisor.Killed)
	snapshot.Result()
	l.Run("vm", "snapshot", "a", "--delete", "--tag", "never") // it may have gone on to take one of the stopped VM
	whole("with a holder that waits")

	snapshot, holder := l.blockedSnapshot()
	l.freeze(holder)
	l.freeze(l.runFile("a").Supervisor)
	l.Says(0, fmt.Sprintf("held by process %d", holder.PID), "vm", "stop", "--force", "a")
	l.expectExit("a", supervisor.Killed)
	l.gaveUpOn(l.Run("vm", "rm", "--force", "a"), holder) // only the lock's holder may change the record
	harness.Kill(t, holder, syscall.SIGKILL)
	snapshot.Result()
	whole("with a holder that is stopped")

	qemu := l.runFile("a").QEMU
	l.freeze(qemu)
	harness.Check(t, os.WriteFile(l.store.Dir.Machine("a").Path(state.Run), []byte("damaged"), 0o600))
	l.do("vm stop --force a")
	if qemu.Alive() {
		t.Error("a stopped QEMU that the run file does not name is still there")
	}
	whole("with a damaged run file")
}

func TestForceAndRemoveNeedNoInodeAndNoBlock(t *testing.T) {
	t.Parallel()
	const capacity = 64 * size.MiB
	l, leave := newCrampedLab(t, newKit(t), capacity)
	l.do("image import {kit}/base.qcow2 base")
	for _, name := range []string{"running", "removed", "suspended"} {
		l.do("vm run --name " + name + tiny + "base")
	}
	l.do("vm suspend suspended", "vm create --name stopped"+tiny+"base")
	disk := filepath.Dir(l.Dir)
	harness.LimitInodes(t, disk, 200)
	fillers := 0
	for _, line := range []string{"vm stop --force running", "vm stop --force suspended", "vm rm removed", "vm rm stopped"} {
		l.awaitRest()
		leave(0)
		var err error
		for ; err == nil; fillers++ {
			err = os.WriteFile(filepath.Join(disk, fmt.Sprint(fillers)), nil, 0o600)
		}
		if !state.IsFull(err) {
			t.Fatal(err)
		}
		l.do(line)
	}
	records := l.records()
	if len(records) != 2 || l.state("running") != spec.Stopped || l.state("suspended") != spec.Stopped {
		t.Errorf("the VMs are now\n%s", l.OK("vm", "list"))
	}
	leave(capacity)
	harness.LimitInodes(t, disk, 1000)
	l.do("verify")
	l.checkNoGarbage()
}
