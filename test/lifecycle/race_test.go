package lifecycle

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"cocoon-macos/test/harness"
)

func TestOfTenRacingCreatesOneWins(t *testing.T) {
	t.Parallel()
	h := harness.New(t).WithHaltingFirmware()
	disk := harness.BlankDisk(t)
	var racers []*harness.Running
	for range 10 {
		racers = append(racers, h.Start(h.Command(harness.Small("create", "mac", disk)...)))
	}
	const inUse = `vm "mac" already exists; rm it first or pick another --name`
	winners := 0
	for _, racer := range racers {
		switch result := racer.Result(); {
		case result.Code == 0:
			winners++
		case result.Code != 4 || !strings.Contains(result.Stderr, inUse):
			t.Errorf("a loser: %+v", result)
		}
	}
	if layers := h.Layers(); winners != 1 || len(layers) != 3 {
		t.Errorf("%d won, and the layers are %q; want the image, one top and one NVRAM", winners, layers)
	}
	h.OK("vm", "start", "mac")
	before := h.OK("vm", "inspect", "mac")
	h.Says(4, inUse, harness.Small("run", "mac", disk)...)
	h.Prints(before, "vm", "inspect", "mac")
}

func TestRemoveRacingStartLeavesNoOrphan(t *testing.T) {
	t.Parallel()
	h := harness.New(t).WithHaltingFirmware()
	disk := harness.BlankDisk(t)
	for round := range 6 {
		h.OK(harness.Small("create", "mac", disk)...)
		start := h.Start(h.Command("vm", "start", "mac"))
		if round%2 == 0 { // else rm may come first
			harness.Eventually(t, "start to be under way", func() bool { return len(h.Processes()) > 0 })
		}
		h.OK("vm", "rm", "mac")
		if result := start.Result(); result.Code != 0 && result.Code != 3 {
			t.Errorf("start: %+v", result)
		}
		h.NoVMLeft()
	}
}

func TestASlowStopBlocksNoOtherCommand(t *testing.T) {
	t.Parallel()
	h := harness.New(t).WithHaltingFirmware()
	h.OK(harness.Small("create", "mac", harness.BlankDisk(t))...)
	for _, hurry := range [][]string{{"vm", "stop", "--force", "mac"}, {"vm", "rm", "mac"}} {
		h.OK("vm", "start", "mac")
		stop := h.Start(h.Command("vm", "stop", "--timeout", "1h", "mac"))
		harness.Eventually(t, "the stop to begin", func() bool {
			_, err := os.Stat(filepath.Join(h.Dir, "locks", "stopping-mac"))
			return err == nil
		})
		if list := h.OK("vm", "ls"); !strings.Contains(list, "running") {
			t.Errorf("during the stop: %s", list)
		}
		h.OK(hurry...)
		if result := stop.Result(); result.Code != 0 {
			t.Errorf("the slow stop: %+v", result)
		}
	}
	h.NoVMLeft()
}

func TestTheSupervisorHoldsNoneOfTheCallersPipes(t *testing.T) {
	t.Parallel()
	h := harness.New(t).WithHaltingFirmware()
	ours, theirs, err := os.Pipe()
	harness.Check(t, err)
	defer ours.Close()
	cmd := h.Command(harness.Small("run", "mac", harness.BlankDisk(t))...)
	cmd.ExtraFiles = slices.Repeat([]*os.File{theirs}, 12)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	run := h.Start(cmd)
	harness.Check(t, theirs.Close())
	run.Result()
	harness.Check(t, ours.SetDeadline(time.Now().Add(harness.Patience)))
	harness.Must[[]byte](t)(io.ReadAll(ours))
	// Nor is it in the caller's process group, which a Ctrl-C would reach.
	if err := syscall.Kill(-cmd.Process.Pid, 0); err == nil || h.Inspect("mac").PID == 0 {
		t.Errorf("the caller's group is not empty, or the VM does not run")
	}
}
