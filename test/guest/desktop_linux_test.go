package guest_test

import (
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"cocoon-macos/test/harness"
)

// desktopTools give the stand-in as much of macOS's desktop as the product asks about. The console's owner is
// in /run/console-owner, and Setup Assistant runs while /run/assistant exists. launchctl keeps the caller's
// user, as the real one does, and marks the session with a limit that every child inherits, even through sudo.
const desktopTools = `cd /usr/bin; rm -f stat pgrep
printf '%s\n' '#!/bin/sh' 'test "$*" = "-f %Su /dev/console" && exec cat /run/console-owner' >stat
printf '%s\n' '#!/bin/sh' 'test "$*" = "-x Setup Assistant" && test -e /run/assistant' >pgrep
printf '%s\n' '#!/bin/sh' 'test "$1 $(id -u)" = "asuser 0" && ulimit -n "$2" && shift 2 && exec "$@"' >launchctl
chmod 755 stat pgrep launchctl
echo 'export FROM_PROFILE=yes' >/Users/admin/.zprofile
echo '_mbsetupuser:x:248:248::/var/setup:/bin/sh' >>/etc/passwd
echo root >/run/console-owner`

func asRoot(h *harness.Host, script string) { h.OK(execArgs("--sudo", "sh", "-c", script)...) }

// post returns the status and the body of a call of the API.
func post(t *testing.T, server *harness.Server, route, body string) (int, string) {
	t.Helper()
	response := harness.Must[*http.Response](t)(server.Do(t.Context(), route, strings.NewReader(body)))
	defer response.Body.Close()
	return response.StatusCode, string(harness.Must[[]byte](t)(io.ReadAll(response.Body)))
}

func TestTheDesktop(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.WarmClone(mac)
	h.Says(1, "cannot tell who is at the guest's desktop", "vm", "wait", mac, "--for", "desktop")
	asRoot(h, desktopTools)
	const whoAndWhere = `echo $(id -un) $(ulimit -n) $PWD $FROM_PROFILE`

	t.Run("is waited for", func(t *testing.T) {
		h := h.In(t)
		asRoot(h, "echo root >/run/console-owner")
		h.Says(125, "nobody is logged in", execArgs("--desktop", "true")...)
		asRoot(h, "echo _mbsetupuser >/run/console-owner")
		h.Says(125, "at Setup Assistant", execArgs("--desktop", "true")...)
		asRoot(h, "echo admin >/run/console-owner; touch /run/assistant")
		h.Says(124, "showed no desktop within 3s", "vm", "wait", mac, "--for", "desktop", "--timeout", "3s")
		waiting := h.Start(h.Command("vm", "wait", mac, "--for", "desktop"))
		asRoot(h, "rm /run/assistant")
		expect(t, "the wait", waiting.Result().Code, 0)
	})

	t.Run("runs commands as its user", func(t *testing.T) {
		h := h.In(t)
		asRoot(h, "echo admin >/run/console-owner")
		got := runWithInput(h, "input\n", execArgs("--desktop", "-i", "-e", "A=it's $b", "sh", "-c", whoAndWhere+`; echo "$A" >&2; cat; exit 7`)...)
		expect(t, "as the user", got, harness.Result{Code: 7, Stdout: "admin 502 /Users/admin yes\ninput\n", Stderr: "it's $b\n"})
		expect(t, "as root", h.OK(execArgs("--desktop", "--sudo", "sh", "-c", whoAndWhere)...), "root 502 /Users/cocoon")
		expect(t, "on a terminal", h.OK(execArgs("--desktop", "-t", "-w", "/tmp", "sh", "-c", "test -t 0 && "+whoAndWhere)...), "admin 502 /tmp yes")

		status, body := post(t, h.Serve(), "POST /v1/vms/mac/exec", `{"desktop": true, "command": ["id", "-un"]}`)
		if status != http.StatusOK || !strings.Contains(body, `"admin\n"`) {
			t.Errorf("the API gave %d %s", status, body)
		}

		running, _ := startUntilLine(t, h, execArgs("--desktop", "sh", "-c", "sleep 7201 & echo started; sleep 7202")...)
		harness.Check(t, running.Process.Signal(syscall.SIGINT))
		expect(t, "after Ctrl-C", running.Result().Code, 130)
		expect(t, "what is left", h.Shell(mac, "ps | grep 'sleep 720[0-9]' || :"), "")
	})

	t.Run("is waited for by a job", func(t *testing.T) {
		h := h.In(t)
		// The login ends only once the job has looked, and has found the login window.
		asRoot(h, `echo root >/run/console-owner; chmod 666 /run/console-owner
			printf '%s\n' '#!/bin/sh' 'cat /run/console-owner; echo admin >/run/console-owner' >/usr/bin/stat`)
		h.OK("vm", "suspend", mac)
		got := h.OK("vm", "clone", "--rm", "--warm", mac, "--desktop", "--", "sh", "-c", whoAndWhere)
		expect(t, "the job", got, "admin 502 /Users/admin yes")
	})
}
