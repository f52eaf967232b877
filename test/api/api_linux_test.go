package api_test

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"fmt"
	stdimage "image"
	"image/png"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/coder/websocket"
	"golang.org/x/crypto/ssh"

	"cocoon-macos/internal/cli"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/process"
	"cocoon-macos/internal/vm/power"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/test/harness"
	"cocoon-macos/test/remote"
)

func read(t *testing.T, path string) string {
	t.Helper()
	return string(harness.Must[[]byte](t)(os.ReadFile(path)))
}

func sameAsCLI(h *harness.Host, c client, line string, args ...string) {
	c.t.Helper()
	var printed bytes.Buffer
	harness.Check(c.t, json.Compact(&printed, []byte(h.OK(args...))))
	equal(c.t, line, strings.TrimSpace(c.ok(line, "")), printed.String())
}

// TestEveryOperation uses each route for real. Each part has a host and a server of its own.
func TestEveryOperation(t *testing.T) {
	t.Parallel()
	operations := newClient(t, harness.New(t).Serve()).operations
	parts := []struct {
		name string
		host func(*testing.T) *harness.Host
		run  func(*testing.T, *harness.Host, client)
	}{
		{"images", hostWithoutGuests, images},
		{"builds", hostWithoutGuests, builds},
		{"stopped VMs", hostWithoutGuests, stoppedVMs},
		{"mounts", hostWithoutGuests, mounts},
		{"host", hostWithoutGuests, hostRoutes},
		{"tasks", hostWithoutGuests, tasks},
		{"limits and jobs", hostWithoutGuests, limitsAndJobs},
		{"restart, stats and prune", hostWithoutGuests, restartStatsAndPrune},
		{"exec", hostWithRunningGuest, exec},
		{"files", hostWithRunningGuest, files},
		{"screen", hostWithRunningGuest, screen},
		{"power", hostThatBoots, powerVerbs},
	}
	ran := 0
	for _, part := range parts {
		t.Run(part.name, func(t *testing.T) {
			h := part.host(t)
			c := newClient(t, h.Serve("--share", "work="+sharedFolder(t, h)))
			c.operations = operations // to learn which have succeeded in any part
			part.run(t, h, c)
			ran++
		})
	}
	if ran < len(parts) {
		return
	}
	for _, op := range operations {
		// Under --net user a guest has no address to give.
		if !op.succeeded && op.OperationID != "vmIP" {
			t.Errorf("no test has %s succeed", op.OperationID)
		}
	}
}

func hostWithoutGuests(t *testing.T) *harness.Host { return harness.New(t).WithHaltingFirmware() }

func hostThatBoots(t *testing.T) *harness.Host { return harness.New(t).WithDirectBoot() }

func hostWithRunningGuest(t *testing.T) *harness.Host {
	h := harness.New(t)
	h.WarmClone("mac")
	return h
}

func images(t *testing.T, h *harness.Host, c client) {
	web := remote.New(t, remote.Options{})
	disk := remote.Qcow2(t, 1, 4<<20)
	address := web.File("disk.qcow2", []byte(read(t, disk)))
	pull := fmt.Sprintf(`{"ref": %q, "connections": 1}`, address)
	web.Misbehave(remote.HangAfter(1 << 20))
	stuck := c.open("POST /v1/images/pull", pull)
	if first := stuck.next(); first.Progress == nil || first.Progress.Done >= first.Progress.Total {
		t.Errorf("a pull that cannot end began with %+v", first)
	}
	stuck.close()
	web.Misbehave(nil)
	pulled := c.open("POST /v1/images/pull", pull).finish()
	equal(t, "the last progress", pulled.Progress.Done, int64(len(read(t, disk))))
	sameAsCLI(h, c, "GET /v1/images/"+url.PathEscape(address), "image", "inspect", address)

	registry := remote.Distribution(t, remote.Options{})
	ref := registry.Ref("pushed")
	c.ok("POST /v1/images/tag", fmt.Sprintf(`{"source": %q, "target": %q}`, address, ref))
	pushed := c.open("POST /v1/images/push", fmt.Sprintf(`{"ref": %q}`, ref)).finish()
	equal(t, "the last progress", pushed.Progress.Done, pushed.Progress.Total)
	byRef := fmt.Sprintf(`{"ref": %q}`, ref)
	equal(t, "what the registry has", fetch[image.View](c, "POST /v1/images/remote", byRef).ID.String(), pulled.Result.ID)
	equal(t, "the tags", strings.Join(fetch[struct{ Tags []string }](c, "POST /v1/images/tags", byRef).Tags, " "), "pushed")
	c.ok("DELETE /v1/images/"+ref, "")
	c.fails(404, "not found", "GET /v1/images/"+ref, "")
	equal(t, "what was pushed", c.open("POST /v1/images/pull", fmt.Sprintf(`{"ref": %q}`, ref)).finish().Result.ID, pulled.Result.ID)
	equal(t, "the manifest", fetch[image.View](c, "GET /v1/images/"+ref, "").Source.String(), pushed.Result.Digest)
	sameAsCLI(h, c, "GET /v1/images", "image", "ls", "-o", "json")

	private, _ := remote.New(t, remote.Options{User: "me", Password: "secret"}).Disk("private", disk)
	if failed := c.open("POST /v1/images/pull", fmt.Sprintf(`{"ref": %q}`, private)).next(); failed.Error == nil {
		t.Errorf("a pull without a login gave %+v", failed)
	}
	c.open("POST /v1/images/pull", fmt.Sprintf(`{"ref": %q, "username": "me", "password": "secret"}`, private)).finish()

	raw := remote.RawDisk(t, 2, 16<<20)
	c.ok("POST /v1/images/import?ref=raw:1", read(t, raw))
	c.ok("POST /v1/vms", `{"name": "source", "image": "raw:1"}`)
	harness.Tool(t, "qemu-io", "-f", "qcow2", "-c", "write -P 7 1M 64k", h.Inspect("source").Disk)
	harness.Tool(t, "qemu-io", "-f", "raw", "-c", "write -P 7 1M 64k", raw)
	equal(t, "the layers of a commit", len(fetch[image.View](c, "POST /v1/vms/source/commit", `{"ref": "raw:2"}`).Layers), 2)
	equal(t, "the steps of a commit", len(fetch[[]image.Step](c, "POST /v1/images/history", `{"ref": "raw:2"}`)), 2)
	c.fails(400, "has no RAM", "POST /v1/vms", `{"image": "raw:2", "warm": true}`)
	c.fails(404, "`pull: never` rules out a pull", "POST /v1/vms", fmt.Sprintf(`{"image": %q, "pull": "never"}`, registry.Ref("absent")))
	c.open("POST /v1/vms/source/export", fmt.Sprintf(`{"ref": %q, "local_name": "raw:3"}`, registry.Ref("flat"))).finish()
	for _, name := range []string{"raw:2", "raw:3"} {
		saved := filepath.Join(t.TempDir(), "saved.qcow2")
		harness.Check(t, os.WriteFile(saved, []byte(c.ok("POST /v1/images/save", fmt.Sprintf(`{"ref": %q}`, name))), 0o600))
		remote.QEMUImg(t, "compare", "-f", "qcow2", "-F", "raw", saved, raw)
	}
}

func stoppedVMs(t *testing.T, h *harness.Host, c client) {
	h.OK("image", "import", harness.BlankDisk(t), "blank:1")
	const create = `{"name": "a", "image": "blank:1", "memory": "1G", "storage": "3G", "data_disks": ["size=16M"], "publish": ["0:80"]}`
	info := fetch[spec.Status](c, "POST /v1/vms", create)
	equal(t, "the new VM", fmt.Sprint(info.State, info.Memory, info.Storage>>30, len(info.DataDisks), len(info.Publish), info.Accel), fmt.Sprint(spec.Stopped, "1024", 3, 1, 1, spec.Accel("tcg")))
	c.fails(409, "already exists", "POST /v1/vms", create)
	info = fetch[spec.Status](c, "PATCH /v1/vms/a", `{"cpus": 6, "publish": []}`)
	equal(t, "the changed VM", fmt.Sprint(info.CPUs, info.Publish), "6 []")
	sameAsCLI(h, c, "GET /v1/vms/a", "vm", "inspect", "a")
	sameAsCLI(h, c, "GET /v1/vms", "vm", "ls", "-o", "json")

	disk := func(command string) { harness.Tool(t, "qemu-io", "-f", "qcow2", "-c", command, h.Inspect("a").Disk) }
	disk("write -P 1 2500M 4k")
	c.ok("POST /v1/vms/a/snapshots", `{"tag": "one"}`)
	disk("write -P 2 2500M 4k")
	contains(t, c.ok("POST /v1/vms/a/snapshots", ""), "snap-")
	sameAsCLI(h, c, "GET /v1/vms/a/snapshots", "vm", "snapshots", "a", "-o", "json")
	c.ok("POST /v1/vms/a/restore", `{"tag": "one"}`)
	disk("read -P 1 2500M 4k")
	if clone := fetch[spec.Status](c, "POST /v1/vms/a/clone", `{"name": "b", "tag": "one"}`); clone.CPUs != 6 || clone.MAC == info.MAC {
		t.Errorf("the clone is %+v", clone)
	}
	c.ok("DELETE /v1/vms/a/snapshots/one", "")
	c.fails(404, "no snapshot", "POST /v1/vms/a/restore", `{"tag": "one"}`)
	c.ok("POST /v1/vms/a/compact", "")
	disk("read -P 1 2500M 4k")
	c.fails(409, "not running", "POST /v1/vms/a/exec", `{"command": ["true"]}`)
	c.fails(409, "not running", "POST /v1/vms/a/grow", "")
	c.ok("DELETE /v1/vms/a", "")
	h.Says(3, "not found", "vm", "inspect", "a")
}

func hostRoutes(t *testing.T, h *harness.Host, c client) {
	h.OK("image", "import", harness.BlankDisk(t), "blank:1")
	h.OK(harness.Small("run", "mac", "blank:1")...)
	contains(t, c.ok("GET /v1/doctor", ""), `"qemu"`)
	contains(t, c.ok("GET /v1/df", ""), `"blank:1"`)
	contains(t, c.ok("POST /v1/gc", `{"dry_run": true}`), `"freed"`)
	contains(t, c.ok("POST /v1/verify", ""), `"problems":[]`)
	contains(t, c.ok("GET /v1/version", ""), `"dev"`)
	contains(t, c.ok("GET /v1/openapi.json", ""), `"openapi"`)
	contains(t, c.ok("GET /metrics", ""), "cocoon_macos_running_memory_bytes 536870912\n")
	contains(t, c.ok("GET /healthz", ""), "ok")
	_, code, _ := strings.Cut(c.Link, "#code=")
	contains(t, c.ok("POST /v1/session", fmt.Sprintf(`{"code": %q}`, code)), c.Token)
	c.ok("DELETE /v1/session", "")
	c.fails(401, "ended by a sign-out", "POST /v1/session", fmt.Sprintf(`{"code": %q}`, code))

	events := c.open("GET /v1/events", "")
	equal(t, "the first event", events.next().Type, "inventory")
	for _, step := range []struct {
		want string
		args []string
	}{
		{"image.created other:1", []string{"image", "tag", "blank:1", "other:1"}},
		{"vm.created cli", harness.Small("create", "cli", "other:1")},
		{"vm.changed cli", []string{"vm", "set", "cli", "--cpus", "8"}},
		{"vm.removed cli", []string{"vm", "rm", "cli"}},
		{"image.removed other:1", []string{"image", "rm", "other:1"}},
	} {
		h.OK(step.args...)
		e := events.next()
		equal(t, "the event", e.Type+" "+e.VM.Name+e.Image.Name, step.want)
	}
}

const inMac = "POST /v1/vms/mac/exec"

func exec(t *testing.T, h *harness.Host, c client) {
	got := c.open(inMac, `{"command": ["sh", "-c", "cat; echo \"$A $1\"; pwd; id -u; printf '\\377'; echo oops >&2; exit 7", "sh", "$HOME é"],
		"stdin": "in\n", "env": {"A": "b c"}, "workdir": "/etc", "sudo": true}`).finish()
	equal(t, "the output", got.Stdout, "in\nb c $HOME é\n/etc\n0\n\xff")
	equal(t, "the errors", got.Stderr, "oops\n")
	equal(t, "the exit code", got.Result.ExitCode, 7)
	equal(t, "the exit code on a terminal", c.open(inMac, `{"command": ["test", "-t", "1"], "tty": true}`).finish().Result.ExitCode, 0)

	endless := c.open(inMac, `{"command": ["sh", "-c", "echo $$; exec sleep 1000"]}`)
	pid := strings.TrimSpace(endless.next().Stdout)
	h.Shell("mac", "test -d /proc/"+pid)
	endless.close()
	h.Shell("mac", "while test -d /proc/"+pid+"; do sleep 0.1; done")
	c.fails(504, "timed out", inMac, `{"command": ["sleep", "1000"], "timeout": 0.5}`)

	tunnel := websocket.NetConn(t.Context(), c.socket("/v1/vms/mac/ssh"), websocket.MessageBinary)
	_, _, _, err := ssh.NewClientConn(tunnel, "mac:22", &ssh.ClientConfig{
		User: "cocoon", Auth: []ssh.AuthMethod{ssh.Password("cocoon")}, HostKeyCallback: ssh.InsecureIgnoreHostKey(),
	})
	harness.Check(t, err)
	contains(t, c.ok("GET /v1/vms/mac/logs", ""), "QEMU runs")
	c.ok("POST /v1/vms/mac/grow", "")
	c.fails(409, "no address", "GET /v1/vms/mac/ip?timeout=1", "")
}

func files(t *testing.T, h *harness.Host, c client) {
	content := string(remote.Bytes(3, 5<<20)) // past the limit of a JSON body
	c.ok("PUT /v1/vms/mac/file?path=a+b&mode=750", content)
	equal(t, "the file's mode and size", h.Shell("mac", "stat -c '%a %s' 'a b'"), fmt.Sprint("750 ", len(content)))
	equal(t, "the download", c.ok("GET /v1/vms/mac/file?path=a+b", ""), content)
	c.fails(404, "does not exist", "GET /v1/vms/mac/file?path=missing", "")

	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	harness.Check(t, archive.WriteHeader(&tar.Header{Name: "note", Mode: 0o644, Size: 2}))
	harness.Must[int](t)(archive.Write([]byte("hi")))
	harness.Check(t, archive.Close())
	c.ok("PUT /v1/vms/mac/archive?path=new/folder", packed.String())
	unpacked := tar.NewReader(strings.NewReader(c.ok("GET /v1/vms/mac/archive?path=new", "")))
	for harness.Must[*tar.Header](t)(unpacked.Next()).Name != "folder/note" {
		continue
	}
	equal(t, "the file in the archive", string(harness.Must[[]byte](t)(io.ReadAll(unpacked))), "hi")
}

// record keeps the events of one of the guest's input devices, and returns a check for one of them.
func record(h *harness.Host, name, device string) (saw func(kind, code, value uint16) bool) {
	h.Shell(name, fmt.Sprintf("exec 3</dev/input/%[1]s; cat <&3 >/tmp/%[1]s 2>/dev/null &", device))
	return func(kind, code, value uint16) bool {
		// A line is one input_event: 16 bytes of time, then these.
		events := h.Shell(name, "od -An -v -tu2 -w24 /tmp/"+device+` | awk '{print $9, $10, $11}'`)
		return slices.Contains(strings.Split(events, "\n"), fmt.Sprint(kind, code, value))
	}
}

// noRepeat keeps a stalled guest from taking a key for held. What is typed at once must also fit QEMU's queue of 16 events.
func noRepeat(h *harness.Host, name string) {
	h.OK("vm", "exec", name, "--sudo", "--", "sh", "-c", `printf '\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\24\0\0\0\0\0\0\0' >/dev/input/keyboard`)
}

// Of Linux's input events.
const (
	keyEvent              = 1
	tabKey, leftMeta      = 15, 125
	leftClick, rightClick = 272, 273
)

func screen(t *testing.T, h *harness.Host, c client) {
	size := func(query string) stdimage.Config {
		return harness.Must[stdimage.Config](t)(png.DecodeConfig(strings.NewReader(c.ok("GET /v1/vms/mac/screenshot"+query, ""))))
	}
	full, small := size(""), size("?width=320")
	equal(t, "the thumbnail's size", stdimage.Pt(small.Width, small.Height), stdimage.Pt(320, 320*full.Height/full.Width))
	equal(t, "a picture that is small enough", size("?width=9999").Width, full.Width)

	noRepeat(h, "mac")
	saw := record(h, "mac", "tablet")
	c.ok("POST /v1/vms/mac/type", `{"text": "Hi"}`)
	c.ok("POST /v1/vms/mac/key", `{"keys": ["shift-1", "enter"]}`)
	c.ok("POST /v1/vms/mac/move", `{"x": 0, "y": 0}`)
	c.ok("POST /v1/vms/mac/click", `{"x": 10, "y": 10, "button": "right"}`)
	c.fails(400, "screen", "POST /v1/vms/mac/click", `{"x": 99999, "y": 0}`)
	harness.Eventually(t, "the keys", func() bool { return h.Shell("mac", "cat /run/typed") == "Hi!" })
	harness.Eventually(t, "the click", func() bool { return saw(keyEvent, rightClick, 1) })

	harness.NeedTesseract(t)
	contains(t, c.ok("GET /v1/vms/mac/text", ""), `"lines"`)
}

func powerVerbs(t *testing.T, h *harness.Host, c client) {
	c.ok("POST /v1/images/import?ref=standin:1", read(t, harness.Standin(t)))
	c.ok("POST /v1/vms", `{"name": "mac", "image": "standin:1", "cpus": 2, "memory": 512, "suspendable": true, "ssh_port": "auto", "start": true}`)
	c.ok("POST /v1/vms/mac/wait", `{"timeout": "5m"}`)
	contains(t, c.ok("GET /v1/vms/mac/console", ""), "ssh -p ")
	equal(t, "already_running", fetch[power.Started](c, "POST /v1/vms/mac/start", "").AlreadyRunning, true)
	viewer := c.socket("/v1/vms/mac/screen")
	_, greeting, err := viewer.Read(t.Context())
	harness.Check(t, err)
	contains(t, string(greeting), "RFB 003.008")
	closed := make(chan error, 1)
	go func() { // only a client that is reading answers pings and the close
		_, _, err := viewer.Read(t.Context())
		closed <- err
	}()
	logs := c.open("GET /v1/vms/mac/logs?follow", "")
	equal(t, "the state", fetch[spec.Status](c, "POST /v1/vms/mac/suspend", "").State, spec.Suspended)
	equal(t, "the end of the screen", websocket.CloseStatus(<-closed), websocket.StatusNormalClosure)
	contains(t, logs.rest(), "QEMU runs")

	job := c.open("POST /v1/jobs", `{"clone": "mac", "warm": true, "name": "job", "command": ["sh", "-c", "echo done; exit 3"]}`).finish()
	equal(t, "the job", fmt.Sprint(job.Stdout, job.Result.ExitCode), "done\n3")
	c.fails(404, "not found", "GET /v1/vms/job", "")

	equal(t, "the state", fetch[power.Started](c, "POST /v1/vms/mac/start", `{"wait": true}`).State, spec.Running)
	equal(t, "the end", fetch[spec.Status](c, "POST /v1/vms/mac/stop", `{"timeout": "5m"}`).LastExit.Reason, "shutdown")
}

func TestEveryVerbOfTheCLIHasARoute(t *testing.T) {
	t.Parallel()
	c := newClient(t, harness.New(t).Serve())
	ids := map[string]bool{}
	for _, op := range c.operations {
		ids[strings.ToLower(op.OperationID)] = true
	}
	otherName := map[string]string{"rm": "remove", "run": "create", "cp": "putfile", "ssh-config": "ssh"}
	for _, group := range cli.Root().Commands() {
		for _, verb := range group.Commands() {
			covered := group.Name() == "vm" || group.Name() == "image"
			if covered && !verb.Hidden && !ids[group.Name()+verb.Name()] && !ids[group.Name()+otherName[verb.Name()]] {
				t.Errorf("%s has no route", verb.CommandPath())
			}
		}
	}
}

func TestVMsOutliveTheServer(t *testing.T) {
	t.Parallel()
	h := hostWithoutGuests(t).With("COCOON_MACOS_LOG_LEVEL=debug")
	h.OK("image", "import", harness.BlankDisk(t), "blank")
	c := newClient(t, h.Serve())
	pid := fetch[spec.Status](c, "POST /v1/vms", `{"name": "a", "image": "blank", "cpus": 2, "memory": 256, "ssh_password": "hunter2", "start": true}`).PID

	// Firmware heeds no request to shut down, so this waits, and holds the VM's lock.
	stopped := make(chan int, 1)
	go func() {
		defer close(stopped)
		if response, err := c.Do(t.Context(), "POST /v1/vms/a/stop", strings.NewReader(`{"timeout": "1h"}`)); err == nil {
			stopped <- response.StatusCode
			_ = response.Body.Close()
		}
	}()
	harness.Eventually(t, "the stop to begin", func() bool { return slices.Contains(h.Files("locks"), "stopping-a") })
	equal(t, "the pid during a stop", fetch[[]spec.Status](c, "GET /v1/vms", "")[0].PID, pid)
	c.open("GET /v1/events", "")
	c.open("GET /v1/vms/a/logs?follow", "")
	c.socket("/v1/vms/a/screen")
	result := c.Stop()
	equal(t, "the stop's status", <-stopped, http.StatusServiceUnavailable)
	if strings.Contains(result.Stderr+c.Link, c.Token) || strings.Contains(result.Stderr, "hunter2") {
		t.Errorf("a secret is in the log:\n%s", result.Stderr)
	}

	again := newClient(t, h.Serve())
	equal(t, "the token after a restart", again.Token, c.Token)
	events := again.open("GET /v1/events", "")
	events.next()
	equal(t, "the pid after a restart", fetch[spec.Status](again, "GET /v1/vms/a", "").PID, pid)
	harness.Kill(t, harness.Must[process.ID](t)(process.Identify(pid)), syscall.SIGKILL)
	for events.next().VM.State != spec.Stopped {
		continue
	}
}
