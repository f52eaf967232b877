package cli

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"time"

	"github.com/spf13/pflag"

	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/vm/spec"
)

// optional is a flag that tells being left out from being given its default.
type optional[T any] struct {
	target **T
	parse  func(string) (T, error)
	kind   string
}

func (optional[T]) String() string { return "" }
func (o optional[T]) Type() string { return o.kind }

func (o optional[T]) Set(text string) error {
	value, err := o.parse(text)
	if number, ok := errors.AsType[*strconv.NumError](err); ok {
		return errors.New("it is not a valid " + o.kind + " (" + number.Err.Error() + ")")
	}
	*o.target = &value
	return err
}

// timeout is a duration such as 90s or 10m. A bare number counts seconds.
type timeout time.Duration

func (*timeout) Type() string { return "TIME" }

func (t *timeout) String() string {
	if *t == 0 {
		return ""
	}
	return time.Duration(*t).String()
}

func (t *timeout) Set(text string) error {
	d, err := spec.ParseTimeout(text)
	*t = timeout(d)
	return err
}

func timeoutFlag(flags *pflag.FlagSet, target *time.Duration, name string, preset time.Duration, usage string) {
	*target = preset
	flags.Var((*timeout)(target), name, usage)
}

// loginFlags override parts of the login that a VM remembers, for one command.
type loginFlags struct{ user, password, keyFile string }

func (f *loginFlags) add(flags *pflag.FlagSet) {
	addGroup(flags, spec.GroupLogin, func(flags *pflag.FlagSet) {
		flags.StringVar(&f.user, "ssh-user", "", "the guest's `USER` (or $COCOON_MACOS_SSH_USER)")
		flags.StringVar(&f.password, "ssh-password", "", "that user's `PASSWORD` (or $COCOON_MACOS_SSH_PASSWORD)")
		flags.StringVar(&f.keyFile, "ssh-key", "", "log in with the private key in `FILE`")
	})
}

// login returns what the flags give. The engine adds what the environment does.
func (f loginFlags) login(ctx context.Context) (guest.Login, error) {
	key, err := guest.ReadKey(ctx, f.keyFile)
	return guest.Login{User: f.user, Password: f.password, Key: key}, err
}

// vncFlags open the screen for one start.
type vncFlags struct{ spec.VNC }

const vncOff = -1

func (f *vncFlags) add(flags *pflag.FlagSet) {
	addGroup(flags, groupScreen, func(flags *pflag.FlagSet) {
		flags.IntVar(&f.Display, "vnc", vncOff, "serve the screen as VNC display `N`, on port 5900+N, for this start; -1 is off")
		flags.StringVar(&f.Password, "vnc-password", "", "the VNC `PASSWORD`, at most 8 bytes (or $COCOON_MACOS_VNC_PASSWORD)")
		flags.StringVar(&f.Listen, "vnc-listen", "", "serve VNC on `ADDR` (default 127.0.0.1; 0.0.0.0 under --net cni)")
	})
}

func (f vncFlags) vnc() *spec.VNC {
	if f.Display == vncOff {
		if f.Password != "" || f.Listen != "" {
			slog.Warn("VNC stays off without --vnc")
		}
		return nil
	}
	return &f.VNC
}

// queueTimeout is a timeout that also switches queueing on.
type queueTimeout struct {
	*timeout
	queue *bool
}

func (q queueTimeout) Set(text string) error {
	*q.queue = true
	return q.timeout.Set(text)
}

// addWaitFlags lets the user make a start wait for its place, and for the guest.
func addWaitFlags(flags *pflag.FlagSet, o *spec.Start) {
	addGroup(flags, groupWait, func(flags *pflag.FlagSet) {
		flags.BoolVar(&o.Wait, "wait", false, "return once a login works")
		timeoutFlag(flags, &o.WaitTimeout, "wait-timeout", spec.DefaultWaitTimeout, "how long to wait for that")
		flags.BoolVar(&o.Queue, "queue", false, "if the host is at its limits, wait for a place, as a job always does")
		o.QueueTimeout = spec.DefaultQueueTimeout
		flags.Var(queueTimeout{(*timeout)(&o.QueueTimeout), &o.Queue}, "queue-timeout", "how long to wait for a place; implies --queue")
	})
}

func addLazyFlag(flags *pflag.FlagSet, lazy *bool) {
	flags.BoolVar(lazy, "lazy", false, "do not wait for the image's download: the guest gets its blocks on demand (untested on macOS)")
}
