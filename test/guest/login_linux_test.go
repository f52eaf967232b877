package guest_test

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"cocoon-macos/internal/supervisor"
	"cocoon-macos/test/harness"
)

func TestBothTheStoredAndTheDefaultPasswordAreTried(t *testing.T) {
	t.Parallel()
	h := newGuest(t)
	key := authorize(t, h)
	right := h.With("COCOON_MACOS_SSH_PASSWORD=cocoon")
	h.OK("vm", "set", mac, "--ssh-password", "out-of-date")
	right.Prints("root", execArgs("--sudo", "whoami")...)
	right.Prints("root", execArgs("--ssh-key", key, "--sudo", "whoami")...) // only sudo sees the passwords
	right.Says(125, "refused the password", execArgs("--ssh-key", key, "--ssh-password", "given", "--sudo", "true")...)

	h.OK("vm", "set", mac, "--ssh-password", "cocoon")
	wrong := h.With("COCOON_MACOS_SSH_PASSWORD=for-other-vms")
	wrong.OK(execArgs("--sudo", "touch", "/etc/ignore-power-button")...)
	stop := strings.NewReader(`{"timeout": "` + harness.Patience.String() + `"}`)
	response := harness.Must[*http.Response](t)(wrong.Serve().Do(t.Context(), "POST /v1/vms/mac/stop", stop))
	answer := harness.Must[[]byte](t)(io.ReadAll(response.Body))
	if exit := h.Inspect(mac).LastExit; exit == nil || exit.Reason != supervisor.Shutdown {
		t.Errorf("the server answered %s, and the VM ended with %v", answer, exit)
	}
}

func TestACertificateBesideTheKeyLogsIn(t *testing.T) {
	t.Parallel()
	h := newGuest(t)
	authority := filepath.Join(t.TempDir(), "authority")
	key := filepath.Join(t.TempDir(), "key")
	harness.Tool(t, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", authority)
	harness.Tool(t, "ssh-keygen", "-q", "-t", "rsa", "-b", "2048", "-N", "", "-f", key)
	h.Shell(mac, "mkdir -p .ssh; echo 'cert-authority "+strings.TrimSpace(readFile(t, authority+".pub"))+"' >>.ssh/authorized_keys")
	certify := func(validity string) {
		harness.Tool(t, "ssh-keygen", "-q", "-s", authority, "-I", "test", "-n", "cocoon", "-V", validity, key+".pub")
	}

	certify("20200101:20200102")
	h.Says(125, "the key's certificate expired at 2020-01-0", execArgs("--ssh-key", key, "--ssh-password", "wrong", "true")...)
	certify("always:forever")
	h.OK("vm", "set", mac, "--ssh-key", key, "--ssh-password", "wrong")
	h.Prints("cocoon", execArgs("whoami")...)
	config := writeFile(t, t.TempDir()+"/config", h.OK("vm", "ssh-config", mac)+"\nBatchMode yes\n", 0o600)
	expect(t, "ssh", harness.Tool(t, "ssh", "-F", config, mac, "whoami"), "cocoon")
}

func TestAHangingSudoIsNamedAndGivenUp(t *testing.T) {
	t.Parallel()
	h := newGuest(t)
	h.OK(execArgs("--sudo", "sh", "-c", `rm /usr/bin/sudo; printf '#!/bin/sh\nexec sleep 3600\n' >/usr/bin/sudo; chmod 755 /usr/bin/sudo`)...)
	h.OK("vm", "suspend", mac)
	result := h.Says(0, "sudo in the guest does not answer", "vm", "clone", "--rm", "--warm", mac, "--wait-timeout", "30s", "--", "sh", "-c", "echo ran; pidof sleep || true")
	expect(t, "the job's output, without the pid of a sudo that was left", result.Stdout, "ran\n")
	if !strings.Contains(result.Stderr, "waiting for the guest to set its clock") {
		t.Errorf("the wait was not mentioned: %s", result.Stderr)
	}
}

func TestAFIFOAsDockersConfigIsRefused(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	harness.Check(t, syscall.Mkfifo(filepath.Join(folder, "config.json"), 0o600))
	harness.New(t).With("DOCKER_CONFIG="+folder).Says(1, "not a regular file", "logout", "127.0.0.1:1")
}

func TestAFIFOThatAUserNamesDoesNotOutlastSIGTERM(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	for _, line := range []string{
		"vm exec mac --ssh-key FIFO true", "vm exec mac --env-file FIFO true", "vm create image --ssh-key FIFO",
		"vm set mac --ssh-key FIFO", "serve --tls-cert FIFO --tls-key FIFO",
	} {
		fifo := filepath.Join(t.TempDir(), "fifo")
		harness.Check(t, syscall.Mkfifo(fifo, 0o600))
		args := strings.Fields(line)
		for i := range args {
			args[i] = strings.ReplaceAll(args[i], "FIFO", fifo)
		}
		running := h.Start(h.Command(args...))
		var writer *os.File
		harness.Eventually(t, line+" to open the FIFO", func() bool {
			writer, _ = os.OpenFile(fifo, os.O_WRONLY|syscall.O_NONBLOCK, 0) // it fails while there is no reader
			return writer != nil
		})
		harness.Check(t, running.Process.Signal(syscall.SIGTERM))
		expect(t, "the exit code of "+line, running.Result().Code, 128+int(syscall.SIGTERM))
		harness.Check(t, writer.Close())
	}
}
