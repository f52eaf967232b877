package engine

import (
	"context"
	"io"
	"net"
	"net/netip"
	"time"

	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/job"
	"cocoon-macos/internal/vm/access"
	"cocoon-macos/internal/vm/spec"
)

// Wait returns once a condition holds.
func (e *Engine) Wait(ctx context.Context, name string, o access.WaitOptions) error {
	o.Login = e.defaults.login(o.Login)
	return access.Wait(ctx, e.store, name, o)
}

// IP returns the address that a running guest uses.
func (e *Engine) IP(ctx context.Context, name string, timeout time.Duration) (netip.Addr, error) {
	return access.IP(ctx, e.store, name, timeout)
}

// Logs writes the logs of a VM's latest start. With follow it goes on until the VM stops.
func (e *Engine) Logs(ctx context.Context, name string, follow bool, out io.Writer) error {
	return access.Logs(ctx, e.store, name, follow, out)
}

// ReportRefusals warns of what the network has refused a VM, for a caller whose command has failed there.
func (e *Engine) ReportRefusals(ctx context.Context, name string) {
	job.ReportRefusals(ctx, e.store, name)
}

// CheckNetworkLog says why a VM has no network log, if it has none.
func (e *Engine) CheckNetworkLog(ctx context.Context, name string) error {
	return access.CheckNetworkLog(ctx, e.store, name)
}

// SelectLogs is Logs with a choice of the log and of its lines.
func (e *Engine) SelectLogs(ctx context.Context, name string, o access.LogOptions, out io.Writer) error {
	return access.SelectLogs(ctx, e.store, name, o, out)
}

// Stats measures what VMs use of the host, which takes access.CPUInterval if one runs. Without names it takes all that run.
func (e *Engine) Stats(ctx context.Context, names ...string) ([]access.Stats, error) {
	return access.MeasureStats(ctx, e.store, names)
}

// Counters is the part of Stats that needs no wait, for those of vms that run.
func (e *Engine) Counters(ctx context.Context, vms []spec.Status) []access.Stats {
	return access.ReadCounters(ctx, e.store, vms)
}

// Exec runs a command in a running guest and returns its exit code.
func (e *Engine) Exec(ctx context.Context, name string, o access.ExecOptions) (int, error) {
	o.Login = e.defaults.login(o.Login)
	return access.Exec(ctx, e.store, name, o)
}

// WithGuest calls use with a connection to a running guest, for a shell or a copy. It waits for a boot.
func (e *Engine) WithGuest(ctx context.Context, name string, login guest.Login, use func(*guest.Client) error) error {
	return access.WithGuest(ctx, e.store, name, e.defaults.login(login), use)
}

// CheckLogin logs in to a running guest with its own login, in one attempt.
func (e *Engine) CheckLogin(ctx context.Context, name string) error {
	client, err := access.Connect(ctx, e.store, name, guest.Login{})
	if err != nil {
		return err
	}
	_ = client.Close()
	return nil
}

// Grow makes a running guest's system volume fill its disk.
func (e *Engine) Grow(ctx context.Context, name string, login guest.Login) error {
	return access.Grow(ctx, e.store, name, e.defaults.login(login))
}

// SSHConfig returns a block for ssh_config with which OpenSSH reaches the VM by its name.
func (e *Engine) SSHConfig(name string) (string, error) { return access.SSHConfig(e.store, name) }

// DialSSH connects to a running guest's sshd, once that answers.
func (e *Engine) DialSSH(ctx context.Context, name string) (net.Conn, error) {
	return access.DialSSH(ctx, e.store, name)
}

// DialPort connects to a TCP port of a running guest.
func (e *Engine) DialPort(ctx context.Context, name string, port uint16) (net.Conn, error) {
	return access.DialPort(ctx, e.store, name, port)
}

// UntilEnded returns a context that ends when a running VM does. Its cause is then an access.ErrEnded.
func (e *Engine) UntilEnded(ctx context.Context, name string) (context.Context, context.CancelFunc, error) {
	return access.UntilEnded(ctx, e.store, name)
}
