package supervisor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os/exec"
	"slices"
	"strings"
	"time"

	"cocoon-macos/internal/env"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/process"
)

// How long a guest that has an address gets to answer SSH, and then to set its MTU.
const (
	mtuLoginTimeout   = 30 * time.Minute
	mtuCommandTimeout = 2 * time.Minute
)

// startLoweringMTU runs lowerMTU in the background if the network needs it, and returns a function that cancels it.
func (s *supervisor) startLoweringMTU(ctx context.Context) context.CancelFunc {
	ctx, cancel := context.WithCancel(ctx)
	if s.plan.Run.Net.HasSmallMTU() {
		s.tasks.Go(func() { s.lowerMTU(ctx) })
	}
	return cancel
}

// lowerMTU gives the guest the MTU of its network. macOS does not take it from DHCP,
// and the network would drop its larger frames silently.
func (s *supervisor) lowerMTU(ctx context.Context) {
	net := s.plan.Run.Net
	var change string
	_, err := s.runVerb(ctx, "wait", "--timeout", mtuLoginTimeout.String(), s.plan.Name)
	if err == nil {
		flags := []string{"--sudo", "--workdir", "/", "--timeout", mtuCommandTimeout.String(), s.plan.Name, "--"}
		change, err = s.runVerb(ctx, "exec", append(flags, guest.LowerMTUCommand(net.MAC, net.MTU)...)...)
	}
	switch {
	case change != "":
		slog.Info("lowered the guest's MTU " + change)
	case err != nil && ctx.Err() == nil:
		slog.Warn(fmt.Sprintf("cannot lower the guest's MTU to %d, so its uploads may stall; run `sudo ifconfig en0 mtu %[1]d` there: %v", net.MTU, err))
	}
}

// runVerb runs a VM command of our own binary and returns its output. That process reads the
// VM's login as it is now, which the supervisor therefore never holds.
func (s *supervisor) runVerb(ctx context.Context, verb string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, s.plan.Executable, append([]string{"--state-dir", s.plan.StateDir, "vm", verb}, args...)...)
	cmd.Env = slices.DeleteFunc(process.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, string(env.SSHUser)+"=") // it would override the VM's own
	})
	output, err := cmd.Output()
	if failure, ok := errors.AsType[*exec.ExitError](err); ok && len(failure.Stderr) > 0 {
		return "", errors.New(strings.Join(strings.Fields(string(failure.Stderr)), " "))
	}
	return strings.Join(strings.Fields(string(output)), " "), err
}
