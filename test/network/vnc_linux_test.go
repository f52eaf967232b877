package network

import (
	"errors"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/test/harness"
	"cocoon-macos/test/lab"
)

const (
	local = "127.0.0.1:5901"
	onLAN = hostAddress + ":5901"
)

func TestVNCBelongsToOneStart(t *testing.T) {
	s := newSite(t, "")
	const password = "s3cret,="
	s.Says(0, "not saved", s.empty("create", vnc("1", password))...)
	s.OK(start()...)
	s.listensOn("")
	s.OK(powerOff()...)

	s.OK(start(vnc("1", password)...)...)
	s.listensOn(local)
	s.Prints("VNC "+local+"   SSH: -", "vm", "console", "mac")
	session := sees(s.machine, local, password)
	for _, p := range s.Processes() {
		if strings.Contains(strings.Join(p.Args, " "), "s3cret") {
			t.Errorf("the password is in the arguments %q", p.Args)
		}
	}
	if files, _ := exec.Command("grep", "-rl", "s3cret", s.Dir).Output(); len(files) > 0 {
		t.Errorf("the password is in %s", files)
	}
	s.OK(powerOff()...)
	ends(s.machine, session)
	s.listensOn("")
	if display := s.Inspect("mac").VNC; display != -1 {
		t.Errorf("a stopped VM has display %d", display)
	}

	s.OK(start("--vnc", "1")...)
	for _, minor := range []int{3, 7, 8} {
		if _, err := view(s.machine, local, minor, ""); err != nil {
			t.Errorf("RFB 3.%d, with the password forgotten: %v", minor, err)
		}
	}
	s.OK("vm", "rm", "mac")
	s.listensOn("")
	s.NoVMLeft()
}

func TestVNCListensWhereTheModeSays(t *testing.T) {
	s := newSite(t, "ip link add br0 up type bridge; ip tuntap add mine mode tap")
	other := s.neighbour()
	for name, c := range map[string]struct {
		flags []string
		at    string
	}{
		"user":            {nil, local},
		"tap":             {[]string{"--net", "tap", "--tap", "mine"}, local},
		"bridge":          {[]string{"--net", "bridge", "--bridge", "br0"}, local},
		"cni":             {lab.CNI(t, lab.BridgePlugin), "0.0.0.0:5901"},
		"cni on loopback": {append(lab.CNI(t, lab.BridgePlugin), "--vnc-listen", "127.0.0.1"), local},
		"user on the LAN": {[]string{"--vnc-listen", hostAddress}, onLAN},
	} {
		t.Run(name, func(t *testing.T) {
			s, other := s.in(t), other.In(t)
			s.OK(s.empty("run", c.flags, vnc("1", "secret"))...)
			defer s.OK("vm", "rm", "mac")
			s.listensOn(c.at)
			if c.at == local {
				sees(s.machine, local, "secret")
				closed(other, onLAN)
				return
			}
			sees(other, onLAN, "secret")
			rejected(other, onLAN, "")
		})
	}
}

func TestVNCBeyondLoopbackNeedsAPassword(t *testing.T) {
	s := newSite(t, "")
	const open = "open on all interfaces"
	other := s.neighbour()
	cni := lab.CNI(t, lab.BridgePlugin)
	unchanged := s.machine.Unchanged()
	for _, flags := range [][]string{cni, {"--vnc-listen", "0.0.0.0"}, {"--vnc-listen", "::"}, {"--vnc-listen", hostAddress}} {
		for _, verb := range []string{"create", "run"} {
			s.Says(usage, open, s.empty(verb, flags, vnc("1", ""))...)
		}
	}
	s.Says(usage, "at most 8", s.empty("run", vnc("1", "123456789"))...)
	if _, err := os.Stat(s.Dir); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the state directory was made: %v", err)
	}
	unchanged()

	s.OK(s.empty("create", cni)...)
	s.OK("vm", "snapshot", "mac")
	unchanged, layers := s.machine.Unchanged(), s.Files("layers")
	s.Says(usage, open, start("--vnc", "1")...)
	s.Says(usage, open, "vm", "restore", "mac", "--vnc", "1")
	s.Says(usage, open, "vm", "clone", "mac", "--vnc", "1")
	s.Says(usage, open, "vm", "clone", "mac", "--start", "--vnc", "1")
	unchanged()
	if !slices.Equal(layers, s.Files("layers")) || len(s.Files("machines")) != 1 {
		t.Errorf("a refused command left %q and %q", s.Files("layers"), s.Files("machines"))
	}

	s.With("COCOON_MACOS_VNC_PASSWORD=first").OK(start("--vnc", "1")...)
	before := s.qemu("mac")
	s.Says(usage, open, "vm", "restore", "mac", "--force", "--vnc", "1")
	if !before.Alive() {
		t.Error("a refused restore cut the power")
	}
	sees(other, onLAN, "first")
	s.OK(append([]string{"vm", "restore", "mac", "--force"}, vnc("1", "second")...)...)
	sees(other, onLAN, "second")
	rejected(other, onLAN, "first")

	s.OK(append([]string{"vm", "clone", "mac", "--name", "twin", "--start"}, vnc("2", "third")...)...)
	sees(other, hostAddress+":5902", "third")
	s.OK("vm", "rm", "twin")
	s.OK("vm", "clone", "mac", "--name", "twin", "--start")
	s.OK("vm", "restore", "mac", "--force")
	s.listensOn("")
}

func TestATakenVNCPortFailsTheCommand(t *testing.T) {
	s := newSite(t, "")
	const taken = "VNC port 5901 on 0.0.0.0 is already in use"
	listener, cni := s.machine.Listen(local), lab.CNI(t, lab.BridgePlugin)
	unchanged := s.machine.Unchanged()
	s.Says(conflict, taken, s.empty("run", cni, vnc("1", "secret"))...)
	s.Says(conflict, taken, harness.Small("run", "mac", "127.0.0.1:1/never/pulled", slices.Concat(cni, vnc("1", "secret"))...)...)
	unchanged()
	s.NoVMLeft()

	s.OK(s.empty("run", cni, vnc("2", "secret"))...)
	s.OK("vm", "snapshot", "mac")
	s.Says(conflict, taken, append([]string{"vm", "restore", "mac", "--force"}, vnc("1", "secret")...)...)
	s.Says(conflict, taken, append([]string{"vm", "clone", "mac", "--start"}, vnc("1", "secret")...)...)
	sees(s.machine, "127.0.0.1:5902", "secret")
	s.OK(powerOff()...)

	unchanged = s.machine.Unchanged()
	before := harness.JSON[[]spec.Status](s.Host, "vm", "list", "-o", "json")
	s.Says(conflict, taken, start(vnc("1", "secret")...)...)
	unchanged()
	after := harness.JSON[[]spec.Status](s.Host, "vm", "list", "-o", "json")
	if failed := after[0].FailedStart; failed == nil || !strings.Contains(failed.Reason, taken) {
		t.Errorf("the failed start is %+v", failed)
	}
	after[0].FailedStart = nil
	after[0].LastExit = before[0].LastExit
	if !reflect.DeepEqual(after, before) {
		t.Errorf("the VMs are now %+v, and were %+v", after, before)
	}
	if len(s.Processes()) > 0 {
		t.Errorf("left %v", s.Processes())
	}
	harness.Check(t, listener.Close())
	s.OK(start(vnc("1", "secret")...)...)
	sees(s.machine, local, "secret")
}

func TestVNCHasNoMomentWithoutItsPassword(t *testing.T) {
	s := newSite(t, "")
	cni, unchanged := lab.CNI(t, lab.BridgePlugin), s.machine.Unchanged()
	s.withQEMU("exec 5<&-").Says(1, "QEMU did not start", s.empty("run", cni, vnc("1", "secret"))...)
	unchanged()
	s.NoVMLeft()

	// Viewers knock from before the port opens, on it and on QEMU's own socket.
	s.OK(s.empty("create", cni)...)
	starting := s.Start(s.Command(start(vnc("1", "secret")...)...))
	var viewers sync.WaitGroup
	for _, knock := range []func() error{
		func() error { _, err := view(s.machine, local, 8, "wrong"); return err },
		func() error { return viewSocket(t, s.Dir+"/machines/mac/vnc.sock") },
	} {
		viewers.Go(func() {
			var err error
			harness.Eventually(t, "a handshake", func() bool {
				err = knock()
				return err == nil || errors.Is(err, errNoPassword) || errors.Is(err, errRejected)
			})
			if !errors.Is(err, errRejected) {
				t.Errorf("the first viewer got %v", err)
			}
		})
	}
	if result := starting.Result(); result.Code != 0 {
		t.Errorf("%+v", result)
	}
	viewers.Wait()
	sees(s.machine, local, "secret")
}

func TestNoVNCRelayOutlivesItsVM(t *testing.T) {
	s := newSite(t, "")
	s.OK(s.empty("create", lab.CNI(t, lab.BridgePlugin))...)
	for _, signal := range []syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM, syscall.SIGKILL, syscall.SIGSTOP} {
		password := signal.String()[:6]
		s.OK(start(vnc("1", password)...)...)
		session := sees(s.machine, local, password)
		relay := s.Supervisor("mac")
		qemu := s.qemu("mac")
		harness.Check(t, relay.Signal(signal))
		if signal == syscall.SIGKILL {
			ends(s.machine, session)
			harness.Eventually(t, "the supervisor's end", func() bool { return !relay.Alive() })
			s.Says(0, "", start()...)
			sees(s.machine, local, password)
			rejected(s.machine, local, "")
		}
		if signal == syscall.SIGTERM {
			s.OK(powerOff()...)
			s.listensOn("")
		} else {
			harness.Kill(t, qemu, syscall.SIGKILL) // the next start has to clear up
		}
	}
	s.OK(start(vnc("1", "last")...)...)
	session := sees(s.machine, local, "last")
	harness.Kill(t, s.qemu("mac"), syscall.SIGKILL)
	ends(s.machine, session)
	harness.Eventually(t, "the supervisors' end", func() bool { return len(s.Processes()) == 0 })
	s.listensOn("")
	if s.Inspect("mac").State != spec.Stopped {
		t.Error("the VM is not stopped")
	}
}

func TestWrongVNCPasswordsAreSlowedDown(t *testing.T) {
	s := newSite(t, "")
	other := s.neighbour()
	s.OK(s.empty("run", lab.CNI(t, lab.BridgePlugin), vnc("1", "secret"))...)
	began := time.Now()
	var guessers sync.WaitGroup
	for _, minor := range []int{3, 7, 8} {
		guessers.Go(func() {
			if _, err := view(other, onLAN, minor, "guess"); !errors.Is(err, errRejected) {
				t.Errorf("RFB 3.%d: %v", minor, err)
			}
		})
	}
	guessers.Wait()
	sees(other, onLAN, "secret")
	// A lower bound, which no load on the machine can break.
	if took, least := time.Since(began), 3500*time.Millisecond; took < least {
		t.Errorf("three guesses at once and a login took %v, want at least %v", took, least)
	}
	for _, minor := range []int{3, 7} {
		if _, err := view(other, onLAN, minor, "secret"); err != nil {
			t.Errorf("RFB 3.%d: %v", minor, err)
		}
	}
	if log := s.OK("vm", "logs", "mac"); strings.Count(log, "wrong VNC password came from 192.0.2.2") != 3 {
		t.Errorf("the log does not name the guesser three times:\n%s", log)
	}
}
