package cli

import (
	"context"
	"log/slog"

	"github.com/spf13/cobra"

	"cocoon-macos/internal/supervisor"
	"cocoon-macos/internal/vm"
)

// backgroundCommands are run by the program itself, and write to a VM's log.
func (a *app) backgroundCommands() []*cobra.Command {
	hidden := func(name string, arguments int, run verb) *cobra.Command {
		return &cobra.Command{
			Use: name, Hidden: true, Args: takes(arguments, arguments), RunE: a.action(run),
			PreRun: func(*cobra.Command, []string) {
				a.stderr.stamp, a.stderr.level = true, min(a.stderr.level, slog.LevelInfo)
			},
		}
	}
	return []*cobra.Command{
		hidden(supervisor.Command, 1, func(ctx context.Context, m *vm.Manager, _ []string) error { return supervisor.Main(ctx, m.Dir) }),
		hidden(supervisor.SettleCommand, 1, func(ctx context.Context, m *vm.Manager, args []string) error { return m.Settle(ctx, args[0]) }),
		hidden(vm.FinishCommand, 2, func(ctx context.Context, m *vm.Manager, args []string) error { return m.Finish(ctx, args[0], args[1]) }),
	}
}
