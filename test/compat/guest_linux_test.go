package compat

import (
	"fmt"
	"io"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"cocoon-macos/test/harness"
)

// This is the package's only boot. Every other guest is a warm clone, and each subtest has its own.
func TestGuestsOfARelease(t *testing.T) {
	forEachRelease(t, func(t *testing.T, r release) {
		installed := install(t, harness.New(t).WithDirectBoot(), r)
		h := installed.Host
		h.Boot("source", "--opencore", "none", "--suspendable", "--ssh-user", "admin", "--ssh-password", "admin")
		h.Shell("source", "echo ram | sudo tee /run/note; echo disk >file")
		h.OK("vm", "suspend", "source")

		sshPort := harness.FreePort(t)
		h.OK("vm", "clone", "--warm", "source", "--name", "running", "--wait", "--ssh-port", strconv.Itoa(sshPort))
		sshConfig := h.OK("vm", "ssh-config", "running")

		// A warm clone converts its source's saved RAM. This VM's stays as `suspend` wrote it.
		h.OK("vm", "clone", "--warm", "source", "--name", "suspended", "--wait")
		h.OK("vm", "suspend", "suspended")

		before := recordOutputs(h, "vm list -o json", "vm inspect running", "vm inspect suspended")
		installed.upgrade()
		h.OK("gc")
		h.OK("verify")
		before.wantUnchanged(h)

		t.Run("resume", func(t *testing.T) {
			h := h.In(t)
			h.OK("vm", "start", "--wait", "suspended")
			wantGuestData(h, "suspended")
			h.OK("vm", "suspend", "suspended") // this save has no section for slirp
			h.OK("vm", "start", "--wait", "suspended")
			wantGuestData(h, "suspended")
			h.OK("vm", "rm", "suspended")
		})
		t.Run("warm clone", func(t *testing.T) {
			h := h.In(t)
			h.OK("vm", "clone", "--warm", "source", "--name", "warm", "--wait", "--allow", "host")
			wantGuestData(h, "warm")
			h.Prints("SSH-", "vm", "exec", "warm", "--", "bash", "-c", fmt.Sprintf("head -c 4 </dev/tcp/10.0.2.2/%d", sshPort))
			h.OK("vm", "rm", "warm")
		})
		t.Run("under the released supervisor", func(t *testing.T) {
			h := h.In(t)
			if installed.runsInstalledBinary(h.Supervisor("running").PID) {
				t.Fatal("the supervisor is not the release's")
			}
			wantGuestData(h, "running")
			wantProxyCommandWorks(h, sshConfig)
			changeRunningVM(h, "running")
			if banner := harness.Greeting(sshPort); banner != "SSH-" {
				t.Errorf("the host port answers with %q", banner)
			}
			h.Says(4, "whose network has no rules", "vm", "set", "running", "--egress", "none")
			harness.Kill(t, h.Supervisor("running"), syscall.SIGKILL)
			h.OK("vm", "start", "running")
			if banner := harness.Greeting(sshPort); banner != "SSH-" {
				t.Errorf("under today's supervisor the host port answers with %q", banner)
			}
			stopChangedVM(h, "running")
		})

		h.OK("vm", "rm", "source", "running", "suspended", "warm")
		h.NoVMLeft()
	})
}

// wantGuestData checks what the release wrote. /run is in the guest's RAM, and the home folder on its disk.
func wantGuestData(h *harness.Host, name string) {
	h.TB.Helper()
	h.Prints("ram\ndisk", "vm", "exec", name, "--", "cat", "/run/note", "file")
}

// wantProxyCommandWorks runs the ProxyCommand of a block that a user has saved in ssh_config.
// It names the installed binary and its hidden command `vm ssh-proxy`.
func wantProxyCommandWorks(h *harness.Host, sshConfig string) {
	h.TB.Helper()
	match := regexp.MustCompile(`ProxyCommand (.* ssh-proxy .*)`).FindStringSubmatch(sshConfig)
	if match == nil {
		h.TB.Fatalf("there is no ProxyCommand in:\n%s", sshConfig)
	}
	cmd := exec.Command("sh", "-c", "exec "+strings.ReplaceAll(match[1], "%%", "%"))
	cmd.Env = h.Command().Env
	stdin := harness.Must[io.WriteCloser](h.TB)(cmd.StdinPipe())
	// The proxy ends with its input, which stays open until sshd has sent something.
	output := &closeOnWrite{closer: stdin}
	cmd.Stdout = output
	result := h.Start(cmd).Result()
	if result.Code != 0 || !strings.HasPrefix(output.text.String(), "SSH-") {
		h.TB.Errorf("the proxy printed %q, and ended as %+v", output.text.String(), result)
	}
}

// closeOnWrite collects text, and closes its closer once there is some.
type closeOnWrite struct {
	text   strings.Builder
	closer io.Closer
}

func (w *closeOnWrite) Write(data []byte) (int, error) {
	_ = w.closer.Close()
	return w.text.Write(data)
}

// changeRunningVM changes a setting and takes a live snapshot, neither of which may disturb the guest.
func changeRunningVM(h *harness.Host, name string) {
	before := inspect(h, name)
	h.OK("vm", "set", name, "--offline")
	h.Shell(name, "echo more >second") // a snapshot replaces only a top layer that was written
	h.OK("vm", "snapshot", name, "--tag", "live")
	after := inspect(h, name)
	if after.PID != before.PID || after.Disk == before.Disk || !slices.Equal(after.Snapshots, []string{"live"}) {
		h.TB.Errorf("a live snapshot turned %+v into %+v", before, after)
	}
	wantGuestData(h, name)
}

// stopChangedVM shuts down the VM of changeRunningVM, and checks that both changes have lasted.
func stopChangedVM(h *harness.Host, name string) {
	h.OK("vm", "stop", name, "--timeout", harness.Patience.String())
	if vm := inspect(h, name); vm.State != "stopped" || vm.LastExit.Reason != "shutdown" || !vm.Offline {
		h.TB.Errorf("after the stop: %+v", vm)
	}
	h.Prints("live", "vm", "restore", name)
	h.OK("verify")
}
