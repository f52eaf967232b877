package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/host"
)

func (a *app) doctorCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "doctor", Short: "Check that this host can run macOS", Args: takes(0, 0)}
	cmd.Long = "Check KVM, the CPU, QEMU, the firmware, the loader, memory and disk, and say how to mend what is wrong.\n" +
		"It changes nothing. It exits with 1 if a check fails; a warning is no failure."
	format := addFormatFlag(cmd)
	cmd.RunE = a.action(func(ctx context.Context, e *engine.Engine, _ []string) error {
		checks := e.Doctor(ctx)
		if *format == formatJSON {
			if err := printJSON(a, checks); err != nil {
				return err
			}
			return failedChecks(checks)
		}
		const line = "%-4s  %-8s  %s"
		for _, check := range checks {
			a.println(fmt.Sprintf(line, check.Status, check.Name, check.Detail))
			if check.Remedy != "" {
				a.println(fmt.Sprintf(line, "", "", "-> "+check.Remedy))
			}
		}
		return failedChecks(checks)
	})
	return cmd
}

func failedChecks(checks []host.Check) error {
	var failed []string
	for _, check := range checks {
		if check.Status == host.Fail {
			failed = append(failed, check.Name)
		}
	}
	if len(failed) == 0 {
		return nil
	}
	return fmt.Errorf("this host cannot run macOS yet; mend: %s", strings.Join(failed, ", "))
}
