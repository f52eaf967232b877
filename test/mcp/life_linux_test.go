package mcp

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"cocoon-macos/test/harness"
)

func TestAnAgentsVMsGoWhenTheServerEnds(t *testing.T) {
	signal := func(signal syscall.Signal) func(*harness.Agent) error {
		return func(a *harness.Agent) error { return a.Server.Process.Signal(signal) }
	}
	for _, c := range []struct {
		name string
		end  func(*harness.Agent) error
		code int
	}{
		{"end of input", func(a *harness.Agent) error { return a.Stdin.Close() }, 0},
		{"SIGTERM", signal(syscall.SIGTERM), 0},
		{"SIGKILL", signal(syscall.SIGKILL), -1},
	} {
		t.Run(c.name, func(t *testing.T) {
			h := haltingHost(t)
			a := h.Agent(small...)
			name := create(t, a)
			first := h.Inspect(name).PID
			a.OK("vm_snapshot", `{"tag": "clean"}`)
			restored := decode[vm](t, a.OK("vm_restore", `{"wait": 0}`))
			expect(t, "the restored VM", fmt.Sprint(restored.State, restored.Snapshots), "running[clean]")
			if h.Inspect(name).PID == first {
				t.Error("the restore left the same QEMU running")
			}
			begin(t, a, "vm_create", `{"wait": 600}`)
			harness.Eventually(t, "a second VM", func() bool { return len(h.Files("machines")) == 2 })

			harness.Check(t, c.end(a))
			expect(t, "the exit code", a.Server.Result().Code, c.code)
			if c.code != 0 {
				awaitNoVM(t, h)
				h.OK("gc") // a create that was killed may leave a lease
			}
			h.NoVMLeft()
		})
	}
}

func TestAnAgentHasALimitOnVMs(t *testing.T) {
	h := haltingHost(t)
	a := h.Agent(append(small, "--max", "1")...)
	var answers []<-chan harness.Answer
	for range 4 {
		answer, _ := begin(t, a, "vm_create", `{"wait": 0}`)
		answers = append(answers, answer)
	}
	refused := 0
	for _, answer := range answers {
		if strings.Contains((<-answer).Text(), "as many VMs as you may create (1)") {
			refused++
		}
	}
	expect(t, "the calls refused", refused, 3)

	// A VM that the operator removes no longer counts, and one that has stopped can be started again.
	h.OK("vm", "rm", "--force", h.Files("machines")[0])
	name := create(t, a)
	h.OK("vm", "stop", "--force", name)
	a.Refused("as many VMs", "vm_create", `{}`)
	booting := a.OK("vm_start", `{"wait": 0.1}`)
	if started := decode[vm](t, booting); started.State != "running" || *started.Ready || !strings.Contains(booting.Text(), "vm_start waits on") {
		t.Errorf("a VM that is still booting is shown as %s", booting.Text())
	}
	a.OK("vm_snapshot", `{"tag": "spare"}`)
	a.OK("vm_snapshot", `{"tag": "spare", "delete": true}`)
	a.Refused("take one with vm_snapshot", "vm_restore", `{}`)
}

func TestAnAgentWaitsForAPlaceAndCanCancel(t *testing.T) {
	h := haltingHost(t)
	h.OK("limit", "--vms", "1")
	h.OK(harness.Small("run", "secret", "blank")...)
	impatient := h.Agent(append(small, "--queue-timeout", "100ms")...)
	if refusal := impatient.Refused("got no place", "vm_create", `{}`).Text(); strings.Contains(refusal, "secret") {
		t.Errorf("the refusal names a hidden VM: %s", refusal)
	}

	a := h.Agent(small...)
	_, cancel := begin(t, a, "vm_create", `{"wait": 600}`)
	a.AwaitProgress("waits for a place")
	expect(t, "the VMs while it waits", fmt.Sprint(h.Files("machines")), "[secret]")
	h.OK("vm", "rm", "--force", "secret")
	harness.Eventually(t, "the agent's VM", func() bool { return names(t, a) != "[]" })
	cancel()
	awaitNoVM(t, h)
	expect(t, "the VMs after the cancellation", names(t, a), "[]")
}
