package lab

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/vishvananda/netns"

	"cocoon-macos/test/harness"
)

// Machine is a network namespace and a /run that play one computer. No packet leaves it,
// except by a Cable to another.
type Machine struct {
	TB  testing.TB
	pid int // of the process that keeps the namespaces
}

// New returns a Machine that has only loopback, and ends with the test.
func New(tb testing.TB) *Machine {
	tb.Helper()
	if os.Geteuid() != 0 {
		tb.Skip("making network namespaces needs root")
	}
	keeper := exec.Command("sh", "-ec", "mount -t tmpfs -o mode=755 tmpfs /run; ip link set lo up; echo ready; exec cat")
	keeper.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS}
	keeper.Stderr = os.Stderr
	life := harness.Must[io.WriteCloser](tb)(keeper.StdinPipe())
	words := harness.Must[io.ReadCloser](tb)(keeper.StdoutPipe())
	harness.Check(tb, keeper.Start())
	tb.Cleanup(func() {
		_ = life.Close()
		_ = keeper.Wait()
	})
	harness.Must[string](tb)(bufio.NewReader(words).ReadString('\n'))
	return &Machine{TB: tb, pid: keeper.Process.Pid}
}

// In returns the same Machine for a subtest.
func (m *Machine) In(tb testing.TB) *Machine { return &Machine{TB: tb, pid: m.pid} }

// Prefix returns the words that run a command on the Machine.
func (m *Machine) Prefix() []string {
	return []string{"nsenter", "--target", fmt.Sprint(m.pid), "--net", "--mount"}
}

// Host returns a new user of the binary on the Machine.
func (m *Machine) Host() *harness.Host {
	m.TB.Helper()
	h := harness.New(m.TB)
	h.Prefix = m.Prefix()
	return h
}

// Command prepares a program that runs on the Machine until the test ends.
func (m *Machine) Command(args ...string) *exec.Cmd {
	line := slices.Concat(m.Prefix(), args)
	return exec.CommandContext(m.TB.Context(), line[0], line[1:]...)
}

// Shell runs a script that must succeed, and returns its trimmed output.
func (m *Machine) Shell(script string) string {
	m.TB.Helper()
	line := append(m.Prefix(), "sh", "-ec", script)
	return harness.Tool(m.TB, line[0], line[1:]...)
}

// Cable joins two Machines. Both ends get this name, and no address.
func (m *Machine) Cable(other *Machine, name string) {
	m.TB.Helper()
	m.Shell(fmt.Sprintf("ip link add %s up type veth peer name %[1]s netns %d", name, other.pid))
	other.Shell("ip link set " + name + " up")
}

// on runs open on a thread in the Machine's namespace, where the socket that it makes stays.
func on[T any](m *Machine, open func() (T, error)) (socket T, err error) {
	runtime.LockOSThread()
	home := harness.Must[netns.NsHandle](m.TB)(netns.Get())
	defer home.Close()
	there := harness.Must[netns.NsHandle](m.TB)(netns.GetFromPid(m.pid))
	defer there.Close()
	harness.Check(m.TB, netns.Set(there))
	socket, err = open()
	harness.Check(m.TB, netns.Set(home))
	runtime.UnlockOSThread()
	return socket, err
}

// Dial connects from the Machine to a numeric address.
func (m *Machine) Dial(network, address string) (net.Conn, error) {
	return on(m, func() (net.Conn, error) { return net.DialTimeout(network+"4", address, harness.Patience) })
}

// Listen takes a TCP port on the Machine until the test ends.
func (m *Machine) Listen(address string) net.Listener {
	m.TB.Helper()
	listener := harness.Must[net.Listener](m.TB)(on(m, func() (net.Listener, error) { return net.Listen("tcp4", address) }))
	context.AfterFunc(m.TB.Context(), func() { _ = listener.Close() })
	return listener
}

// Listening returns the addresses on which the Machine accepts TCP, in order and with spaces between.
func (m *Machine) Listening() string {
	m.TB.Helper()
	return strings.Join(strings.Fields(m.Shell("ss -Hltn | awk '{print $4}' | sort")), " ")
}

// Inventory lists all that VMs may leave on the Machine: links, namespaces, leases, rules and ports.
// It leaves out Bridge, which its plugin never removes.
func (m *Machine) Inventory() []string {
	m.TB.Helper()
	return strings.Split(m.Shell(`
		ip -o link | awk -F'[ :@]+' '$2 != "`+Bridge+`" {print "link", $2}'
		find /run -path '/run/netns/*' -o -path '/run/ipam/*/10.*'
		iptables -t nat -S | grep CNI- || true
		ss -Hlntu | awk '{print $1, $5}'`), "\n")
}

// Unchanged returns a check that the Machine's Inventory is as it is now.
func (m *Machine) Unchanged() (check func()) {
	m.TB.Helper()
	before := m.Inventory()
	return func() {
		m.TB.Helper()
		if after := m.Inventory(); !slices.Equal(before, after) {
			m.TB.Errorf("the machine had %q and now has %q", before, after)
		}
	}
}

// The parts of a usual CNI network, on which the host is the gateway.
const (
	Bridge       = "cni0"
	Gateway      = "10.7.0.1"
	IPAM         = `"ipam": {"type": "host-local", "dataDir": "/run/ipam", "subnet": "10.7.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}`
	BridgePlugin = `{"type": "bridge", "bridge": "` + Bridge + `", "isGateway": true, ` + IPAM + `}`
	// MasqueradingPlugin also makes firewall rules for each VM.
	MasqueradingPlugin = `{"type": "bridge", "bridge": "` + Bridge + `", "isGateway": true, "ipMasq": true, ` + IPAM + `}`
)

// CNI writes the network "farm" of these plugins, and returns the flags that join it.
func CNI(tb testing.TB, plugins ...string) []string {
	tb.Helper()
	dir := tb.TempDir()
	config := `{"cniVersion": "1.0.0", "name": "farm", "plugins": [` + strings.Join(plugins, ", ") + `]}`
	harness.Check(tb, os.WriteFile(filepath.Join(dir, "10-farm.conflist"), []byte(config), 0o600))
	return []string{"--net", "cni", "--cni-conf-dir", dir}
}
