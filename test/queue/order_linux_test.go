package queue

import (
	"fmt"
	"slices"
	"syscall"
	"testing"

	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/test/harness"
)

func TestFirstComeFirstServed(t *testing.T) {
	t.Parallel()
	h := newHost(t, "--memory", "1G")
	h.OK(vm("run", "a", "--memory", "768M")...)
	h.OK(vm("create", "small", "--memory", "128M")...)
	large := h.enqueue(vm("run", "large", "--memory", "1G", "--queue")...)
	h.Says(conflict, "earlier starts are waiting", "vm", "start", "small")
	small := h.enqueue("vm", "start", "small", "--queue")

	h.OK("vm", "stop", "--force", "a")
	h.ends(large, 0, "it needs 1GiB of memory, and the host's limit of 1GiB leaves 256MiB; it is number 1 in the queue")
	h.expectWaiting("small")
	h.OK("vm", "rm", "large")
	h.ends(small, 0, "it is number 2 in the queue")
	h.expectLaunches(1, "a", "large", "small")
}

func TestOfRacingStartsOnlyThoseThatFitRun(t *testing.T) {
	t.Parallel()
	h := newHost(t, "--vms", "2")
	var racers []*harness.Running
	for i := range 8 {
		racers = append(racers, h.background(h.Command(vm("run", fmt.Sprint("vm", i))...)))
	}
	codes := map[int]int{}
	for _, racer := range racers {
		codes[racer.Result().Code]++
	}
	if codes[0] != 2 || codes[conflict] != 6 || len(h.launches()) != 2 {
		t.Errorf("the exit codes were %v, and the launches %v", codes, h.launches())
	}
}

func TestAKilledWaiterLeavesTheQueue(t *testing.T) {
	t.Parallel()
	h := newHost(t, "--vms", "1")
	h.OK(vm("run", "a")...)
	var waiters []*harness.Running
	for _, name := range []string{"b", "c", "d", "e"} {
		waiters = append(waiters, h.enqueue(vm("run", name, "--queue")...))
	}
	h.signal(waiters[2].Process.Pid, syscall.SIGKILL)
	h.ends(waiters[2], -1, "")
	h.expectWaiting("b", "c", "e")
	h.signal(waiters[0].Process.Pid, syscall.SIGKILL)
	h.signal(waiters[1].Process.Pid, syscall.SIGINT)
	h.ends(waiters[0], -1, "")
	h.ends(waiters[1], 130, "cancelled")
	h.expectWaiting("e")

	h.OK("vm", "rm", "a")
	h.ends(waiters[3], 0, "")
	h.expectLaunches(1, "a", "e")
}

func TestRaisingALimitWakesWaiters(t *testing.T) {
	t.Parallel()
	h := newHost(t, "--vms", "1")
	h.OK(vm("run", "a")...)
	first := h.enqueue(vm("run", "b", "--queue")...)
	second := h.enqueue(vm("run", "c", "--queue")...)
	h.OK("limit", "--vms", "2")
	h.ends(first, 0, "")
	h.expectWaiting("c")
	h.OK("limit", "--vms", "0")
	h.ends(second, 0, "")

	h.OK("limit", "--vms", "1")
	if used := h.occupancy().Used.VMs; used != 3 {
		t.Errorf("after the limit was lowered, %d VMs run", used)
	}
}

func TestAWaiterLeavesItsVMOpenToOtherVerbs(t *testing.T) {
	t.Parallel()
	h := newHost(t, "--vms", "1", "--memory", "1G")
	h.OK(vm("run", "a")...)
	h.OK(vm("create", "b")...)
	h.Says(invalid, "VNC", "vm", "start", "b", "--queue", "--vnc", "70000")
	const ended = `vm "b" was stopped or removed while it waited`

	waiter := h.enqueue("vm", "start", "b", "--queue")
	if state := h.Inspect("b").State; state != spec.Stopped {
		t.Errorf("a VM that waits is %s", state)
	}
	h.OK("vm", "snapshot", "b")
	h.OK("vm", "stop", "b")
	h.ends(waiter, conflict, ended)

	waiter = h.enqueue("vm", "start", "b", "--queue")
	h.OK("vm", "set", "b", "--memory", "2G")
	h.OK("vm", "stop", "--force", "a")
	h.ends(waiter, conflict, "it needs 2GiB")

	h.OK("vm", "set", "b", "--memory", "128M")
	h.OK("vm", "start", "a")
	waiter = h.enqueue("vm", "start", "b", "--queue")
	h.OK("vm", "rm", "b")
	h.ends(waiter, conflict, ended)
	h.expectLaunches(1, "a", "a")
}

func TestACloneTakesItsSourceAsItIsAfterTheWait(t *testing.T) {
	t.Parallel()
	h := newHost(t, "--memory", "1G")
	h.OK(vm("run", "a", "--memory", "1G")...)
	h.OK(vm("create", "source")...)
	clone := h.enqueue("vm", "clone", "source", "--name", "clone", "--queue")
	next := h.enqueue(vm("run", "next", "--queue")...)
	h.OK("vm", "rm", "source")
	h.OK(vm("create", "source", "--memory", "1G")...)

	h.OK("vm", "rm", "a")
	h.ends(next, 0, "")
	harness.Eventually(t, "the larger clone to queue again", func() bool { return slices.Equal(h.waiting(), []string{"clone"}) })
	h.OK("vm", "rm", "next")
	h.ends(clone, 0, "")
	if memory := h.Inspect("clone").Memory; memory != "1024" {
		t.Errorf("the clone has %s MiB", memory)
	}
	h.expectLaunches(1, "a", "next", "clone")
}
