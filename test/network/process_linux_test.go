package network

import (
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"

	"cocoon-macos/internal/process"
	"cocoon-macos/test/harness"
	"cocoon-macos/test/lab"
)

// unread returns how many bytes wait in the socket between QEMU and the network process.
func (o online) unread(network process.ID) (bytes int) {
	queues := o.machine.Shell(fmt.Sprintf(`ss -Hxp | awk '/pid=%d,/ { sum += $3 } END { print sum + 0 }'`, network.PID))
	harness.Must[int](o.TB)(fmt.Sscan(queues, &bytes))
	return bytes
}

func TestTheNetworkOutlivesItsProcesses(t *testing.T) {
	all := newOnline(t, "--allow", "web.test", "--ssh-port", "2222")
	all.gets("mac", "tcp", "web.test:80", "web")
	// It names no name, so it shows that what the guest resolved is still known.
	sameRules := func(o online) {
		o.TB.Helper()
		o.gets("mac", "tcp", lab.WebAddress+":80", "web", lab.OtherAddress+":80", refused)
	}

	t.Run("a killed network starts again", func(t *testing.T) {
		o := all.in(t)
		harness.Kill(t, o.Network("mac"), syscall.SIGKILL)
		answersSSH(o.machine, "127.0.0.1:2222")
		sameRules(o)
	})

	t.Run("also when QEMU was waiting to write to it", func(t *testing.T) {
		o := all.in(t)
		o.Shell("mac", lab.Probe+" spray web.test:80 </dev/null >/dev/null 2>&1 & sleep 1")
		network := o.Network("mac")
		harness.Check(t, network.Signal(syscall.SIGSTOP))
		before := -1
		harness.Eventually(t, "the link to fill", func() bool {
			now := o.unread(network)
			full := now > 100_000 && now == before
			before = now
			return full
		})
		// QEMU learns of the death and of the room to write at the same moment.
		qemu := o.qemu("mac")
		harness.Check(t, qemu.Signal(syscall.SIGSTOP))
		harness.Kill(t, network, syscall.SIGKILL)
		harness.Check(t, qemu.Signal(syscall.SIGCONT))
		o.Shell("mac", "killall probe")
		sameRules(o)
	})

	t.Run("a killed supervisor takes no connection with it", func(t *testing.T) {
		o := all.in(t)
		ended := o.hold("web.test:80")
		harness.Kill(t, o.Supervisor("mac"), syscall.SIGKILL)
		sameRules(o)
		o.set("--deny", "web.test") // brings a supervisor back
		if how := ended(); how != wasReset {
			t.Errorf("the connection ended with %q", how)
		}
		o.set("--deny", "none")
		harness.Kill(t, o.Network("mac"), syscall.SIGKILL) // the new supervisor has adopted it
		answersSSH(o.machine, "127.0.0.1:2222")
	})

	t.Run("start and stop bring both back", func(t *testing.T) {
		o := all.in(t)
		killBoth := func() {
			harness.Kill(t, o.Supervisor("mac"), syscall.SIGKILL)
			harness.Kill(t, o.Network("mac"), syscall.SIGKILL)
		}
		killBoth()
		o.Says(125, "`vm start mac` brings them back", "vm", "exec", "mac", "--", "true")
		o.OK("vm", "start", "mac")
		sameRules(o)
		o.OK("vm", "exec", "--sudo", "mac", "--", "touch", "/etc/ignore-power-button")
		killBoth()
		o.OK("vm", "stop", "mac")
		if vm := o.Inspect("mac"); !vm.ShutDownCleanly() {
			t.Errorf("the VM ended by %v", vm.LastExit)
		}
	})
}

func TestTheNetworkProcessIsConfined(t *testing.T) {
	s := newSite(t, "")
	s.OK(s.empty("run")...)
	folder := fmt.Sprintf("/proc/%d/task/", s.Network("mac").PID)
	s.OK("vm", "set", "mac", "--egress", "none") // it has answered, so it is past its start
	for _, thread := range harness.Must[[]os.DirEntry](t)(os.ReadDir(folder)) {
		status := string(harness.Must[[]byte](t)(os.ReadFile(folder + thread.Name() + "/status")))
		const none = "\t0000000000000000\n"
		for _, line := range []string{"CapInh:" + none, "CapPrm:" + none, "CapEff:" + none, "CapBnd:" + none, "CapAmb:" + none, "NoNewPrivs:\t1\n", "Seccomp:\t2\n"} {
			if !strings.Contains(status, line) {
				t.Errorf("thread %s lacks %q", thread.Name(), line)
			}
		}
	}
}

func TestAHungNetworkDoesNotKeepItsOldRules(t *testing.T) {
	s := newSite(t, "")
	s.OK(s.empty("run")...)
	hung := s.Network("mac")
	harness.Check(t, hung.Signal(syscall.SIGSTOP))
	s.OK("vm", "set", "mac", "--egress", "none")
	if hung.Alive() {
		t.Error("the process that took no new rules still lives")
	}
}

func TestSetChangesPortsAtOnce(t *testing.T) {
	s := newOVMFSite(t, "")
	s.WarmClone("mac", "--ssh-port", "auto", "-p", "8080:22")
	automatic := fmt.Sprint("127.0.0.1:", s.Inspect("mac").SSHPort)
	open := func(address string) net.Conn {
		conn := harness.Must[net.Conn](t)(s.machine.Dial("tcp", address))
		t.Cleanup(func() { _ = conn.Close() })
		harness.Must[int](t)(conn.Read(make([]byte, 256)))
		return conn
	}
	removed := open("127.0.0.1:8080")
	open(automatic)

	if said := s.Says(0, "", "vm", "set", "mac", "-p", "8081:22").Stderr; said != "" {
		t.Errorf("set said %q", said)
	}
	answersSSH(s.machine, "127.0.0.1:8081")
	closed(s.machine, "127.0.0.1:8080")
	if _, err := removed.Read(make([]byte, 1)); err == nil {
		t.Error("a connection to the removed port goes on")
	}
	if kept := s.machine.Shell("ss -Htn state established src " + automatic); kept == "" {
		t.Error("the port that stayed lost its connection")
	}

	// The same number, on a wider address, is no clash with itself.
	s.OK("vm", "set", "mac", "-p", "0.0.0.0:8081:22")
	s.machine.Listen("127.0.0.1:9000")
	before := s.machine.Listening()
	s.Says(conflict, "host port 9000", "vm", "set", "mac", "-p", "8082:22", "-p", "9000:22", "--egress", "none")
	s.listensOn(before)
	if vm := s.Inspect("mac"); strings.Join(vm.Publish, " ") != "0.0.0.0:8081:22" || vm.Egress != "open" || !vm.Pending.IsZero() {
		t.Errorf("after a failed change the VM has %q and egress %s", vm.Publish, vm.Egress)
	}
}

func TestNoDeadConnectionReachesSSHDuringABoot(t *testing.T) {
	s := newBootingSite(t, "")
	s.OK(harness.Small("run", "mac", harness.Standin(t), "--ssh-port", "2222")...)
	for range 20 { // as a script that polls the port
		harness.Check(t, harness.Must[net.Conn](t)(s.machine.Dial("tcp", "127.0.0.1:2222")).Close())
	}
	s.OK("vm", "wait", "mac")
	log := s.OK("vm", "exec", "--sudo", "mac", "--", "cat", "/run/sshd.log")
	if !strings.Contains(log, "Accepted") || strings.Contains(log, "kex_exchange_identification") || strings.Contains(log, "preauth") {
		t.Errorf("sshd logged:\n%s", log)
	}
}
