package mcp

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"

	"cocoon-macos/test/harness"
)

// small are the flags of a server whose agent makes small VMs from the image blank.
var small = []string{"--image", "blank", "--cpus", "2", "--memory", "512"}

// haltingHost returns a host with the image blank, whose VMs run no guest.
func haltingHost(t *testing.T) *harness.Host {
	h := harness.New(t).WithHaltingFirmware()
	h.OK("image", "import", harness.BlankDisk(t), "blank")
	return h
}

type vm struct {
	Name, State, Egress string
	Ready               *bool
	Temporary           bool
	Snapshots           []string
}

type listing struct {
	VMs    []vm
	Images []string
}

// decode reads an answer's first text as JSON.
func decode[T any](t *testing.T, answer harness.Answer) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(answer.Texts[0]), &value); err != nil {
		t.Fatalf("%v in %q", err, answer.Text())
	}
	return value
}

func create(t *testing.T, a *harness.Agent) string {
	t.Helper()
	return decode[vm](t, a.OK("vm_create", `{"wait": 0}`)).Name
}

func names(t *testing.T, a *harness.Agent) string {
	t.Helper()
	var all []string
	for _, vm := range decode[listing](t, a.OK("vm_list", `{}`)).VMs {
		all = append(all, vm.Name)
	}
	return fmt.Sprint(all)
}

func quote(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}

// on returns arguments that name a VM. Each further field begins with a comma.
func on(name, more string) string { return `{"vm": ` + quote(name) + more + `}` }

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// begin makes a call in the background. The answer is an error if the call was cancelled, or if the server has gone.
func begin(t *testing.T, a *harness.Agent, tool, arguments string) (answer <-chan harness.Answer, cancel func()) {
	ctx, cancel := context.WithCancel(t.Context())
	answers := make(chan harness.Answer, 1)
	go func() {
		answer, err := a.Call(ctx, tool, arguments)
		if err != nil {
			answer = harness.Answer{Texts: []string{err.Error()}, IsError: true}
		}
		answers <- answer
	}()
	return answers, cancel
}

func awaitNoVM(t *testing.T, h *harness.Host) {
	t.Helper()
	harness.Eventually(t, "the VMs to go", func() bool { return len(h.Files("machines")) == 0 })
}
