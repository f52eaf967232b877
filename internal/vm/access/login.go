package access

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/network"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/supervisor"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/internal/wait"
)

const (
	// answerTimeout is how long a guest that has had time to boot gets to answer SSH.
	answerTimeout = time.Minute
	// noticeDelay is how long a wait for a booting guest goes unmentioned.
	noticeDelay = 5 * time.Second
)

// SSHTarget says how to log in to this run of a VM. The parts of login that are set override its own.
func SSHTarget(ctx context.Context, s *store.Store, name string, login guest.Login) (guest.Target, error) {
	run, err := requireRunning(ctx, s, name)
	if err != nil {
		return guest.Target{}, err
	}
	secrets, err := s.Secrets(name)
	if err != nil {
		return guest.Target{}, err
	}
	target := guest.Target{
		Dial:        sshDialer(s, name, run),
		Login:       completeLogin(login, secrets.Login(), s.DefaultPassword),
		HostKeyFile: s.Dir.Machine(name).Path(state.HostKey),
		Started:     run.Started,
		AwaitEnd:    awaitEnd(s, name, run),
	}
	return target, target.Login.Check()
}

// completeLogin fills in what a call left out. Unless the call gave a password, both the VM's own and
// the default one are tried. The VM's own goes first, except for another user than the VM's.
func completeLogin(given, own guest.Login, defaultPassword string) guest.Login {
	login := given.Or(own)
	switch {
	case given.Password != "" || defaultPassword == "":
	case login.User == own.User:
		login.SecondPassword = defaultPassword
	default:
		login.Password = defaultPassword
		login.SecondPassword = own.Password
	}
	return login
}

// goneError tells guest.Wait to give up, with a message of its own.
type goneError struct{ error }

func (e goneError) Unwrap() []error { return []error{e.error, guest.ErrGone} }

// sshDialer is DialPort for the SSH port of one run of a VM, whose end it reports as guest.ErrGone.
func sshDialer(s *store.Store, name string, run supervisor.Run) func(context.Context) (net.Conn, error) {
	return func(ctx context.Context) (net.Conn, error) {
		conn, err := DialPort(ctx, s, name, network.SSHPort)
		if errors.Is(err, network.ErrUnreachable) || errors.Is(err, errNoNetwork) {
			return nil, goneError{err}
		}
		if err == nil || run.QEMU.Alive() {
			return conn, err
		}
		return nil, goneError{fault.Failed.Errorf("vm %q ended before it answered SSH (%s)", name, whyEnded(ctx, s, name, run))}
	}
}

// Connect logs in to a running guest, in one attempt.
func Connect(ctx context.Context, s *store.Store, name string, login guest.Login) (*guest.Client, error) {
	target, err := SSHTarget(ctx, s, name, login)
	if err != nil {
		return nil, err
	}
	return guest.Connect(ctx, target)
}

// Opener is one of package guest's ways to get through to an SSH server that may not be up yet.
type Opener[T any] func(context.Context, guest.Target) (T, error)

// AwaitSSH gives open until the timeout. It reports the stages of the boot, and ends early if that fails.
func AwaitSSH[T any](ctx context.Context, s *store.Store, name string, target guest.Target, timeout time.Duration, open Opener[T]) (T, error) {
	ctx, watcher := watchBoot(ctx, s, name)
	defer watcher.Stop()
	ctx = guest.WithObserver(ctx, watcher)
	var opened T
	err := wait.Within(ctx, timeout, fmt.Sprintf("vm %q did not answer SSH", name), func(ctx context.Context) (err error) {
		opened, err = open(ctx, target)
		return err
	})
	return opened, err
}

// openWhenBooted is AwaitSSH for a verb that takes no timeout: it waits as long as the guest may need to boot.
func openWhenBooted[T any](ctx context.Context, s *store.Store, name string, login guest.Login, open Opener[T]) (T, error) {
	target, err := SSHTarget(ctx, s, name, login)
	if err != nil {
		var nothing T
		return nothing, err
	}
	delay := noticeDelay
	if target.Booted() { // on a busy host a login is slow, and scripts read the command's stderr
		delay = answerTimeout
	}
	notice := time.AfterFunc(delay, func() { event.Noticef(ctx, "waiting for vm %q to answer SSH", name) })
	defer notice.Stop()
	restOfBoot := time.Until(target.Started.Add(spec.DefaultWaitTimeout)).Round(time.Second)
	return AwaitSSH(ctx, s, name, target, max(answerTimeout, restOfBoot), open)
}

// AwaitBoot waits for a VM that is still booting. It is for a verb that must not hold the VM's lock that long.
func AwaitBoot(ctx context.Context, s *store.Store, name string) error {
	if target, err := SSHTarget(ctx, s, name, guest.Login{}); err != nil || target.Booted() {
		return nil // the verb itself deals with a VM that is not running
	}
	return WithGuest(ctx, s, name, guest.Login{}, func(*guest.Client) error { return nil })
}

// WithGuest calls use with a connection to a running guest, for a command or a copy. If the
// guest is still booting, it waits, and has it mount its folders. The parts of login that are set override the VM's own.
func WithGuest(ctx context.Context, s *store.Store, name string, login guest.Login, use func(*guest.Client) error) error {
	client, err := openWhenBooted(ctx, s, name, login, guest.Open)
	if err != nil {
		return err
	}
	defer client.Close()
	mountBeforeUse(ctx, s, name, client)
	return use(client.Sharing(writableFolders(s, name)))
}
