package vm

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/network"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/supervisor"
)

// live returns the run file of a VM that is running, or says what it is doing instead.
func (m *Manager) live(name string) (supervisor.Run, error) {
	if namePattern.MatchString(name) {
		if run := m.run(name); run.QEMU.Alive() {
			return run, nil
		}
	}
	info, err := m.Inspect(name)
	switch {
	case err != nil:
	case info.State == Stopped && info.LastExit != nil:
		err = fault.Conflict.Errorf("vm %q is not running (%s); start it first", name, info.LastExit)
	default:
		err = fault.Conflict.Errorf("vm %q is not running; start it first", name)
	}
	return supervisor.Run{}, err
}

// withMonitor lends use the VM's monitor for commands, which serves one client at a time.
func (m *Manager) withMonitor(ctx context.Context, name string, use func(*qemu.Monitor) error) error {
	if _, err := m.live(name); err != nil {
		return err
	}
	monitor, err := qemu.Dial(ctx, m.Dir.Machine(name).Path(state.CommandSocket))
	if err != nil {
		return err
	}
	defer monitor.Close()
	return use(monitor)
}

// DialGuest connects to a TCP port of a running guest, in any network mode. It needs no published port.
func (m *Manager) DialGuest(ctx context.Context, name string, port uint16) (conn net.Conn, err error) {
	run, err := m.live(name)
	if err != nil {
		return nil, err
	}
	if run.Net.Tap == "" {
		err = m.withMonitor(ctx, name, func(monitor *qemu.Monitor) (err error) {
			conn, err = monitor.DialGuest(ctx, qemu.ForCommand, port)
			return err
		})
		return conn, err
	}
	ip := run.IP
	if !ip.IsValid() {
		ip = run.Net.IP
	}
	if !ip.IsValid() && !run.Supervisor.Alive() {
		return nil, errNoWatcher(name)
	}
	if !ip.IsValid() {
		return nil, fmt.Errorf("vm %q has no address yet", name)
	}
	return run.Net.Dial(ctx, netip.AddrPortFrom(ip, port))
}

// checkOnline spares a short visit its timeout where the guest cannot answer, as in the firmware.
func (m *Manager) checkOnline(ctx context.Context, name string) error {
	return m.withMonitor(ctx, name, func(monitor *qemu.Monitor) error {
		if monitor.NICIdle(ctx) {
			return errors.New("the guest has not started its network")
		}
		return nil
	})
}

// OpenScreen returns a VNC connection to a running VM. It needs no open port, and asks for no password.
func (m *Manager) OpenScreen(ctx context.Context, name string) (conn net.Conn, err error) {
	err = m.withMonitor(ctx, name, func(monitor *qemu.Monitor) (err error) {
		conn, err = monitor.OpenVNC(ctx)
		return err
	})
	return conn, err
}

// endedError tells guest.Wait to give up, in words of its own.
type endedError struct{ error }

func (e endedError) Unwrap() []error { return []error{e.error, guest.ErrGone} }

// target is how to log in to this run of a VM. The parts of login that are set override its own.
func (m *Manager) target(name string, login guest.Login) (guest.Target, error) {
	run, err := m.live(name)
	if err != nil {
		return guest.Target{}, err
	}
	secrets, err := m.readSecrets(name)
	if err != nil {
		return guest.Target{}, err
	}
	login = secrets.with(login).login()
	target := guest.Target{
		Dial: m.dialer(name, run, network.SSHPort), Login: login, HostKeyFile: m.Dir.Machine(name).Path(state.HostKey), Started: run.Started,
	}
	if run.Net.Tap == "" {
		const unusedPort = 1
		target.Knock = m.dialer(name, run, unusedPort)
	}
	return target, login.Check()
}

// dialer is DialGuest for one run of a VM, whose end it reports as guest.ErrGone.
func (m *Manager) dialer(name string, run supervisor.Run, port uint16) func(context.Context) (net.Conn, error) {
	return func(ctx context.Context) (net.Conn, error) {
		conn, err := m.DialGuest(ctx, name, port)
		if errors.Is(err, network.ErrUnreachable) {
			return nil, endedError{err}
		}
		if err == nil || run.QEMU.Alive() {
			return conn, err
		}
		how := "it was removed"
		if info, err := m.Inspect(name); err == nil && info.LastExit != nil {
			how = info.LastExit.String()
		}
		return nil, endedError{fault.Failed.Errorf("vm %q ended before it answered SSH (%s)", name, how)}
	}
}

// Connect logs in to a running guest, in one attempt.
func (m *Manager) Connect(ctx context.Context, name string, login guest.Login) (*guest.Client, error) {
	target, err := m.target(name, login)
	if err != nil {
		return nil, err
	}
	return guest.Connect(ctx, target)
}

// AwaitLogin is Connect for a guest that may still be booting.
func (m *Manager) AwaitLogin(ctx context.Context, name string, login guest.Login) (*guest.Client, error) {
	target, err := m.target(name, login)
	if err != nil {
		return nil, err
	}
	return guest.Wait(ctx, target)
}
