package cli

import (
	"log/slog"

	"github.com/spf13/cobra"

	"cocoon-macos/internal/engine"
)

// backgroundCommands are run by the program itself, and write to a VM's log.
func (a *app) backgroundCommands() (commands []*cobra.Command) {
	writeAsLog := func(*cobra.Command, []string) {
		a.stderr.stamp = true
		a.stderr.level = min(a.stderr.level, slog.LevelInfo)
	}
	for _, background := range engine.BackgroundCommands() {
		run := a.action(background.Run)
		if background.RunAlone != nil {
			run = func(cmd *cobra.Command, _ []string) error {
				a.parsed = true
				return background.RunAlone(cmd.Context())
			}
		}
		commands = append(commands, &cobra.Command{
			Use: background.Name, Aliases: background.Aliases, Hidden: true,
			Args: takes(background.Arguments, background.Arguments), PreRun: writeAsLog, RunE: run,
		})
	}
	return commands
}
