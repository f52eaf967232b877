package access

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"cocoon-macos/internal/bootwatch"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/network"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/status"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/internal/vocab"
	"cocoon-macos/internal/wait"
)

// Condition is something to wait for.
type Condition string

// The conditions.
const (
	ForSSH     Condition = "ssh"
	ForIP      Condition = "ip"
	ForStopped Condition = "stopped"
	ForDesktop Condition = "desktop"
	ForText    Condition = "text=" // followed by a phrase
)

// DefaultIPTimeout is how long a guest gets to take an address, unless the caller says.
const DefaultIPTimeout = 2 * time.Minute

const ipPollInterval = 50 * time.Millisecond

// WaitOptions say what to wait for.
type WaitOptions struct {
	For     Condition // ForSSH if empty
	Timeout time.Duration
	Login   guest.Login // overrides parts of the VM's own
}

// Wait returns once the condition holds.
func Wait(ctx context.Context, s *store.Store, name string, o WaitOptions) error {
	timeout := cmp.Or(o.Timeout, spec.DefaultWaitTimeout)
	if phrase, ok := strings.CutPrefix(string(o.For), string(ForText)); ok {
		_, _, err := WaitForText(ctx, s, name, phrase, timeout)
		return err
	}
	switch cmp.Or(o.For, ForSSH) {
	case ForDesktop:
		return waitForDesktop(ctx, s, name, o.Login, timeout)
	case ForSSH:
		return waitForLogin(ctx, s, name, o.Login, timeout)
	case ForIP:
		_, err := IP(ctx, s, name, timeout)
		return err
	case ForStopped:
		return waitForExit(ctx, s, name, timeout)
	}
	return fault.Invalid.Errorf("cannot wait for %q; the conditions are ssh, ip, stopped, desktop and text=PHRASE", o.For)
}

func waitForLogin(ctx context.Context, s *store.Store, name string, login guest.Login, timeout time.Duration) error {
	target, err := SSHTarget(ctx, s, name, login)
	if err != nil {
		return err
	}
	client, err := AwaitSSH(ctx, s, name, target, timeout, guest.Wait)
	if err != nil {
		return err
	}
	defer client.Close()
	return MountFolders(ctx, s, name, client)
}

func waitForDesktop(ctx context.Context, s *store.Store, name string, login guest.Login, timeout time.Duration) error {
	return wait.Within(ctx, timeout, fmt.Sprintf("vm %q showed no desktop", name), func(ctx context.Context) error {
		target, err := SSHTarget(ctx, s, name, login)
		if err != nil {
			return err
		}
		client, err := AwaitSSH(ctx, s, name, target, timeout, guest.Wait)
		if err != nil {
			return err
		}
		defer client.Close()
		if err := MountFolders(ctx, s, name, client); err != nil {
			return err
		}
		return client.AwaitDesktop(ctx)
	})
}

func waitForExit(ctx context.Context, s *store.Store, name string, timeout time.Duration) error {
	return wait.Within(ctx, timeout, fmt.Sprintf("vm %q did not stop", name), func(ctx context.Context) error {
		if _, err := status.Inspect(ctx, s, name); err != nil {
			return err
		}
		run := s.Run(name)
		if err := run.QEMU.Wait(ctx); err != nil {
			return err
		}
		return run.Supervisor.Wait(ctx)
	})
}

// watchBoot reports the stages of a running VM's boot, and ends the returned context if the boot fails.
func watchBoot(ctx context.Context, s *store.Store, name string) (context.Context, *bootwatch.Watcher) {
	folder := s.Dir.Machine(name)
	run := s.Run(name)
	record, _ := s.ReadToShow(name) // a VM whose record is damaged can still be waited for
	return bootwatch.Start(ctx, bootwatch.Boot{
		VM:          name,
		QEMULog:     folder.Path(state.QEMULog),
		SerialLog:   folder.Path(state.SerialLog),
		EventLog:    folder.Path(state.EventLog),
		Interactive: record.Installer != nil || run.Boot.ShowPicker,
		LastLogin:   guest.Target{HostKeyFile: folder.Path(state.HostKey), Started: run.Started}.LastLogin(),
	})
}

// IP returns the address that a running guest uses, once it has been seen to.
func IP(ctx context.Context, s *store.Store, name string, timeout time.Duration) (ip netip.Addr, err error) {
	if _, err := requireRunning(ctx, s, name); err != nil {
		return ip, err
	}
	ctx, watcher := watchBoot(ctx, s, name)
	defer watcher.Stop()
	err = wait.Within(ctx, timeout, fmt.Sprintf("vm %q took no address", name), func(ctx context.Context) (err error) {
		ip, err = pollIP(ctx, s, name)
		return err
	})
	return ip, err
}

func pollIP(ctx context.Context, s *store.Store, name string) (netip.Addr, error) {
	for {
		run, err := requireRunning(ctx, s, name)
		switch {
		case err != nil || run.IP.IsValid():
			return run.IP, err
		case run.Net.Tap == "":
			return run.IP, fault.Conflict.Errorf("vm %q has no address that the host can reach under %s; use %s, %s or %s",
				name, spec.Net.Name.Is(string(network.User)), vocab.Exec, spec.SSHPort.Name, spec.Publish.Name)
		case !run.Supervisor.Alive():
			return run.IP, errNoSupervisor(name)
		}
		if err := wait.Sleep(ctx, ipPollInterval); err != nil {
			return run.IP, err
		}
	}
}
