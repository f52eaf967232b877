// Package access reaches a running VM: its monitor, its ports, its screen and its SSH server.
// It takes no lock and changes no record.
package access

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/supervisor"
	"cocoon-macos/internal/usernet"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/status"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/internal/vocab"
)

// requireRunning returns the run file of a VM that is running, or says what it is doing instead.
func requireRunning(ctx context.Context, s *store.Store, name string) (supervisor.Run, error) {
	if spec.IsName(name) {
		if run := s.Run(name); run.QEMU.Alive() {
			return run, nil
		}
	}
	vm, err := status.Inspect(ctx, s, name)
	if err != nil {
		return supervisor.Run{}, err
	}
	if vm.State == spec.Stopped && vm.LastExit != nil {
		return supervisor.Run{}, fault.Conflict.Errorf("vm %q is not running (%s); start it first", name, vm.LastExit)
	}
	return supervisor.Run{}, fault.Conflict.Errorf("vm %q is not running; start it first", name)
}

func dialMonitor(ctx context.Context, s *store.Store, name string) (*qemu.Monitor, error) {
	if _, err := requireRunning(ctx, s, name); err != nil {
		return nil, err
	}
	return qemu.Dial(ctx, s.Dir.Machine(name).Path(state.CommandSocket))
}

// WithMonitor calls use with the VM's monitor for commands, which serves one client at a time.
func WithMonitor(ctx context.Context, s *store.Store, name string, use func(*qemu.Monitor) error) error {
	monitor, err := dialMonitor(ctx, s, name)
	if err != nil {
		return err
	}
	defer monitor.Close()
	return use(monitor)
}

// DialPort connects to a TCP port of a running guest, in any network mode. It needs no published port.
func DialPort(ctx context.Context, s *store.Store, name string, port uint16) (net.Conn, error) {
	run, err := requireRunning(ctx, s, name)
	if err != nil {
		return nil, err
	}
	if run.HasNetworkProcess() {
		conn, err := usernet.Client{Folder: s.Dir.Machine(name)}.DialTCP(ctx, port)
		if errors.Is(err, usernet.ErrDown) && !run.Supervisor.Alive() && run.QEMU.Alive() {
			return nil, fault.Conflict.Errorf("vm %q %w; %s brings them back", name, errNoNetwork, vocab.Start.On(name))
		}
		return conn, err
	}
	if run.HasSlirp() {
		monitor, err := dialMonitor(ctx, s, name)
		if err != nil {
			return nil, err
		}
		defer monitor.Close()
		return monitor.DialSlirp(ctx, port)
	}
	ip := run.IP
	if !ip.IsValid() {
		ip = run.Net.IP
	}
	if !ip.IsValid() && !run.Supervisor.Alive() {
		return nil, errNoSupervisor(name)
	}
	if !ip.IsValid() {
		return nil, fmt.Errorf("vm %q has no address yet", name)
	}
	return run.Net.Dial(ctx, netip.AddrPortFrom(ip, port))
}

var errNoNetwork = errors.New("has lost both its supervisor and its network process")

func errNoSupervisor(name string) error {
	return fault.Conflict.Errorf("the supervisor of vm %q, which learns its address, has died; %s brings it back", name, vocab.Start)
}

// CheckOnline fails at once where the guest cannot answer, as in the firmware. That spares a short login its timeout.
func CheckOnline(ctx context.Context, s *store.Store, name string) error {
	return WithMonitor(ctx, s, name, func(monitor *qemu.Monitor) error {
		if monitor.NICIdle(ctx) {
			return errors.New("the guest has not started its network")
		}
		return nil
	})
}

// DialScreen returns a VNC connection to a running VM. It needs no open port, and asks for no password.
func DialScreen(ctx context.Context, s *store.Store, name string) (net.Conn, error) {
	monitor, err := dialMonitor(ctx, s, name)
	if err != nil {
		return nil, err
	}
	defer monitor.Close()
	return monitor.OpenVNC(ctx)
}
