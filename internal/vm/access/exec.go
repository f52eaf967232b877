package access

import (
	"context"
	"errors"
	"time"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
)

// ErrCommandTimeout tells a command that ran out of time from any other timeout.
var ErrCommandTimeout = errors.New("the command timed out")

// ExecOptions describe a command for a guest.
type ExecOptions struct {
	guest.Command
	Login   guest.Login   // overrides parts of the VM's own
	Timeout time.Duration // none if 0
}

// Check reports whether the command could be sent to a guest.
func (o ExecOptions) Check() error {
	if o.Timeout < 0 {
		return fault.Invalid.Errorf("the timeout %s is negative; give one like 30s or 10m", o.Timeout)
	}
	return o.Command.Check()
}

// WithTimeout returns a context that the command's timeout ends.
func (o ExecOptions) WithTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	if o.Timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, o.Timeout, fault.Timeout.Errorf("%w after %s", ErrCommandTimeout, o.Timeout))
}

// Exec runs a command in a running guest and returns its exit code.
// The timeout and ctx's end also end the command in the guest.
func Exec(ctx context.Context, s *store.Store, name string, o ExecOptions) (code int, err error) {
	if err := o.Check(); err != nil {
		return 0, err
	}
	record, _ := s.ReadToShow(name) // WithGuest says what is wrong with the VM
	o.Command = spec.WithCommandDefaults(o.Command, record.DefaultEnv, record.DefaultWorkdir)
	ctx, cancel := o.WithTimeout(ctx)
	defer cancel()
	err = WithGuest(ctx, s, name, o.Login, func(client *guest.Client) (err error) {
		code, err = client.Exec(ctx, o.Command)
		return err
	})
	return code, err
}
