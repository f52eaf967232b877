package api_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/test/harness"
	"cocoon-macos/test/remote"
)

type task struct {
	ID, Operation, Subject, State string
	Warnings                      []string
	Result                        struct{ Tag string }
	Error                         struct{ Kind string }
}

func (c client) beginTask(line, body string) task {
	c.t.Helper()
	return fetch[task](c.with("Prefer", "wait=1, Respond-Async"), line, body)
}

func (c client) outcome(begun task) (now task) {
	c.t.Helper()
	harness.Eventually(c.t, "the task's end", func() bool {
		now = fetch[task](c, "GET /v1/tasks/"+begun.ID, "")
		return now.State != "running"
	})
	return now
}

func tasks(t *testing.T, h *harness.Host, c client) {
	h.OK(harness.Small("create", "mac", harness.BlankDisk(t))...)
	release := holdLock(t, h, "mac")
	kept := c.beginTask("POST /v1/vms/mac/snapshots", `{"tag": "kept"}`)
	dropped := c.beginTask("POST /v1/vms/mac/snapshots", `{"tag": "dropped"}`)
	c.Client.CloseIdleConnections()
	c.ok("POST /v1/tasks/"+dropped.ID+"/cancel", "")
	equal(t, "the cancelled task", c.outcome(dropped).State, "cancelled")
	running := fetch[[]task](c, "GET /v1/tasks", "")
	equal(t, "the running tasks", fmt.Sprint(running), fmt.Sprint([]task{{ID: kept.ID, Operation: "vmSnapshot", Subject: "mac", State: "running"}}))
	release()
	equal(t, "the result", c.outcome(kept).Result.Tag, "kept")
	equal(t, "the snapshots", fmt.Sprint(h.Inspect("mac").Snapshots), "[kept]")

	c.ok("POST /v1/tasks/"+kept.ID+"/cancel", "")
	equal(t, "a task that was cancelled too late", c.outcome(kept).State, "succeeded")
	equal(t, "a failure's kind", c.outcome(c.beginTask("POST /v1/vms/absent/start", "")).Error.Kind, "not_found")
	c.with("Prefer", "respond-async").fails(400, "no field", "POST /v1/vms/mac/start", `{"cpu": 2}`)
	c.with("Prefer", "respond-async").fails(413, "128KiB", "POST /v1/vms/mac/start", strings.Repeat(" ", 128<<10+1))
	c.fails(404, "no task", "GET /v1/tasks/absent", "")

	web := remote.New(t, remote.Options{})
	address := web.File("disk.qcow2", nil)
	web.Misbehave(remote.Status(http.StatusNotFound, ""))
	secret := strings.Replace(address, "//", "//me:hunter2@", 1) + "?signature=hunter2"
	pull := c.beginTask("POST /v1/images/pull", fmt.Sprintf(`{"ref": %q}`, secret))
	equal(t, "a pull's subject", c.outcome(pull).Subject, address)
}

func TestTasksAreLimitedAndEndWithTheServer(t *testing.T) {
	t.Parallel()
	const limit = 256
	h := hostWithoutGuests(t)
	h.OK(harness.Small("create", "mac", harness.BlankDisk(t))...)
	c := newClient(t, h.Serve())
	holdLock(t, h, "mac")
	first := c.beginTask("POST /v1/vms/mac/start", "")
	for range limit - 1 {
		c.beginTask("POST /v1/vms/mac/start", "")
	}
	c.with("Prefer", "respond-async").fails(429, "256 running tasks", "POST /v1/vms/mac/start", "")
	c.ok("POST /v1/tasks/"+first.ID+"/cancel", "")
	c.outcome(first)
	c.beginTask("POST /v1/vms/mac/start", "")
	c.fails(404, "no task", "GET /v1/tasks/"+first.ID, "")
	equal(t, "the server's exit code", c.Stop().Code, 0)
	equal(t, "the VM's state", h.Inspect("mac").State, spec.Stopped)
}

func TestARestoreThatHasCutThePowerIsNotCancelled(t *testing.T) {
	t.Parallel()
	gate := filepath.Join(t.TempDir(), "gate")
	h := hostWithoutGuests(t).WithQEMUWrapper(fmt.Sprintf(`if [[ -p %[1]q && "$*" == *guest=mac* ]]; then cat %[1]q; fi`, gate))
	h.OK(harness.Small("create", "mac", harness.BlankDisk(t))...)
	h.OK("vm", "snapshot", "mac")
	h.OK("vm", "start", "mac")
	c := newClient(t, h.Serve())
	harness.Check(t, syscall.Mkfifo(gate, 0o600))
	restore := c.beginTask("POST /v1/vms/mac/restore", `{"force": true}`)
	var held *os.File
	harness.Eventually(t, "the new QEMU to wait at the gate", func() bool {
		held, _ = os.OpenFile(gate, os.O_WRONLY|syscall.O_NONBLOCK, 0)
		return held != nil
	})
	c.ok("POST /v1/tasks/"+restore.ID+"/cancel", "")
	harness.Check(t, held.Close())
	equal(t, "the task", c.outcome(restore).State, "succeeded")
	equal(t, "the VM", h.Inspect("mac").State, spec.Running)
}
