package mcp

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/test/harness"
)

// callsOnAVM has a call of each tool that takes a VM, with its other arguments.
var callsOnAVM = map[string]string{
	"vm_start":    `, "wait": 0`,
	"vm_remove":   ``,
	"vm_snapshot": ``,
	"vm_restore":  `, "wait": 0`,
	"exec":        `, "command": "true"`,
	"read_file":   `, "path": "f"`,
	"write_file":  `, "path": "f", "content": ""`,
	"computer":    `, "action": "screenshot"`,
}

func TestTheOperatorsMistakesShowAtTheStart(t *testing.T) {
	h := haltingHost(t)
	disk := harness.BlankDisk(t)
	h.OK(harness.Small("create", "cold", "blank")...)
	for _, c := range []struct {
		code  int
		words string
		flags []string
	}{
		{2, "could do nothing", nil},
		{2, "never as a file or a URL", []string{"--image", disk}},
		{2, "never as a file or a URL", []string{"--image", "http://127.0.0.1:1/disk.qcow2"}},
		{3, "not found", []string{"--image", "absent"}},
		{3, "absent", []string{"--vm", "absent"}},
		{4, "not suspended", []string{"--warm", "cold"}},
		{2, "keeps its own settings", []string{"--vm", "cold", "--egress", "none"}},
		{2, "both to be booted and to be resumed", []string{"--image", "blank", "--warm-image", "blank"}},
		{2, "--max", []string{"--image", "blank", "--max", "0"}},
		{2, "--screenshot-width", []string{"--image", "blank", "--screenshot-width", "5"}},
		{2, "must be even", []string{"--image", "blank", "--cpus", "3"}},
	} {
		result := h.Says(c.code, c.words, append([]string{"mcp"}, c.flags...)...)
		expect(t, "standard output", result.Stdout, "")
	}
}

func TestAnAgentReachesOnlyWhatIsListed(t *testing.T) {
	h := haltingHost(t)
	h.OK("image", "tag", "blank", "private")
	h.OK(harness.Small("create", "lent", "blank")...)
	h.OK("vm", "snapshot", "lent", "--tag", "operators")
	h.OK(harness.Small("run", "secret", "blank")...)
	h.OK("vm", "snapshot", "secret", "--tag", "hidden")
	secret := h.Inspect("secret")
	a := h.Agent(append(small, "--vm", "lent")...)

	t.Run("other VMs", func(t *testing.T) {
		a := a.In(t)
		for tool, err := range a.Session.Tools(t.Context(), nil) {
			harness.Check(t, err)
			if _, tried := callsOnAVM[tool.Name]; !tried && tool.Name != "vm_list" && tool.Name != "vm_create" {
				t.Errorf("the reach of %s is not tested", tool.Name)
			}
		}
		for tool, more := range callsOnAVM {
			hidden := a.Refused("you have no vm", tool, on("secret", more)).Text()
			missing := a.Refused("you have no vm", tool, on("absent", more)).Text()
			expect(t, "the answer for a hidden VM", hidden, strings.Replace(missing, "absent", "secret", 1))
			for _, odd := range []string{"lent/../secret", "../machines/secret", "LENT", "lent\x00", "*", secret.VMID} {
				a.Refused("you have no vm", tool, on(odd, more))
			}
			a.Refused("give `vm`", tool, on("", more))
		}
		a.Refused("has no snapshot", "vm_restore", on("lent", `, "tag": "hidden"`))
		expect(t, "the VMs listed", names(t, a), "[lent]")
		now := h.In(t).Inspect("secret")
		expect(t, "the hidden VM", fmt.Sprint(now.PID, now.Snapshots), fmt.Sprint(secret.PID, secret.Snapshots))
	})

	t.Run("other images and settings", func(t *testing.T) {
		a := a.In(t)
		expect(t, "the images listed", fmt.Sprint(decode[listing](t, a.OK("vm_list", `{}`)).Images), "[blank:latest]")
		for _, image := range []string{"private", "secret", "lent", "blank:other", secret.ImageDigest, harness.BlankDisk(t), "http://127.0.0.1:1/disk", "127.0.0.1:1/blank"} {
			a.Refused("is not on offer", "vm_create", `{"image": `+quote(image)+`}`)
		}
		for _, field := range []string{`"egress": "open"`, `"name": "secret"`, `"mounts": ["/:/host"]`} {
			a.Refused("additional properties", "vm_create", `{`+field+`}`)
		}
		made := decode[vm](t, a.OK("vm_create", `{"image": " blank ", "wait": 0}`))
		status := h.In(t).Inspect(made.Name)
		expect(t, "its settings", fmt.Sprint(status.Egress, " ", status.CPUs, " ", status.Memory), "public 2 512")
		a.OK("vm_remove", on(made.Name, ""))
		h.In(t).Says(3, made.Name, "vm", "inspect", made.Name)
	})

	t.Run("a listed VM", func(t *testing.T) {
		a := a.In(t)
		a.Refused("with vm_start", "computer", on("lent", `, "action": "screenshot"`))
		expect(t, "after a start", decode[vm](t, a.OK("vm_start", on("lent", `, "wait": 0`))).State, "running")
		a.OK("vm_snapshot", on(" lent ", `, "tag": "agents"`))
		a.Refused("pick another `tag`", "vm_snapshot", on("lent", `, "tag": "agents"`))
		a.OK("vm_restore", on("lent", `, "tag": "operators", "wait": 0`))
		a.Refused("the operator's", "vm_remove", on("lent", ""))
		a.Refused("the operator's", "vm_snapshot", on("lent", `, "tag": "operators", "delete": true`))
		expect(t, "its snapshots", fmt.Sprint(h.In(t).Inspect("lent").Snapshots), "[operators agents]")
	})

	t.Run("a name that another VM has taken", func(t *testing.T) {
		a, h := a.In(t), h.In(t)
		taken := []string{"lent", create(t, a)}
		var before []spec.Status
		for _, name := range taken {
			h.OK("vm", "rm", "--force", name)
			h.OK(harness.Small("run", name, "blank")...)
			h.OK("vm", "snapshot", name)
			before = append(before, h.Inspect(name))
			for tool, more := range callsOnAVM {
				if tool != "vm_remove" {
					a.Refused("has been removed", tool, on(name, more))
				}
			}
		}
		a.OK("vm_remove", on(taken[1], ""))
		expect(t, "the VMs listed", names(t, a), "[]")
		harness.Check(t, a.Stdin.Close())
		expect(t, "the exit code", a.Server.Result().Code, 0)
		for _, old := range before {
			if now := h.Inspect(old.Name); now.PID != old.PID || !slices.Equal(now.Snapshots, old.Snapshots) {
				t.Errorf("the new vm %q was changed: %+v", old.Name, now)
			}
		}
	})
}

func TestAnAgentWithNoImageCannotCreate(t *testing.T) {
	h := haltingHost(t)
	h.OK(harness.Small("run", "lent", "blank")...)
	a := h.Agent("--vm", "lent")
	if _, err := a.Call(t.Context(), "vm_create", `{"image": "blank"}`); err == nil || !strings.Contains(err.Error(), "unknown tool") {
		t.Errorf("vm_create gave %v", err)
	}
	a.OK("computer", `{"action": "screenshot", "vm": null, "coordinate": null, "text": "", "duration": 0}`)
	a.OK("vm_list", `null`)
	harness.Check(t, a.Stdin.Close())
	if warning := a.Server.Result().Stderr; !strings.Contains(warning, "can reach this host") {
		t.Errorf("an open VM was lent with only %q", warning)
	}
	expect(t, "the listed VM after the end", h.Inspect("lent").State, spec.Running)
}

func TestTheOperatorIsWarnedOfInheritedAllowRules(t *testing.T) {
	h := haltingHost(t)
	h.OK(append(harness.Small("create", "lent", "blank"), "--allow", "host:3128,example.com,*.example.com,10.0.0.0/8")...)
	a := h.Agent("--vm", "lent")
	harness.Check(t, a.Stdin.Close())
	warning := a.Server.Result().Stderr
	if !strings.Contains(warning, "host:3128") || !strings.Contains(warning, "10.0.0.0/8") || strings.Contains(warning, "example.com") {
		t.Errorf("the warning is %q", warning)
	}
}
