package engine

import (
	"context"

	"cocoon-macos/internal/lazy"
	"cocoon-macos/internal/mount"
	"cocoon-macos/internal/supervisor"
	"cocoon-macos/internal/usernet"
	"cocoon-macos/internal/vm/access"
	"cocoon-macos/internal/vm/cleanup"
	"cocoon-macos/internal/vm/finisher"
	"cocoon-macos/internal/vm/power"
)

// Background is a hidden command, with which the program starts a helper process of its own.
type Background struct {
	Name string
	// Aliases are its names in earlier releases, whose supervisors and servers run on through an upgrade.
	Aliases   []string
	Arguments int
	Run       func(ctx context.Context, e *Engine, args []string) error
	// RunAlone replaces Run for a confined process, which may not be able to open the state directory.
	RunAlone func(ctx context.Context) error
}

// BackgroundCommands returns the hidden commands that the cocoon-macos binary must have.
func BackgroundCommands() []Background {
	return []Background{
		{Name: supervisor.Command, Arguments: 1, Run: supervise},
		{Name: usernet.Command, Arguments: 1, RunAlone: usernet.Main},
		{Name: mount.Command, Arguments: 1, RunAlone: mount.Main},
		{Name: lazy.Command, Arguments: 1, Run: fetch},
		{Name: supervisor.RemountCommand, Arguments: 1, Run: remount},
		{Name: supervisor.ReconcileCommand, Aliases: []string{"settle"}, Arguments: 1, Run: reconcile},
		{Name: finisher.Command, Aliases: []string{"reap"}, Arguments: 2, Run: finish},
	}
}

func supervise(ctx context.Context, e *Engine, args []string) error {
	return supervisor.Main(ctx, e.store.Dir, e.store.Downloads, power.LiveSettings(e.store, args[0]))
}

func fetch(ctx context.Context, e *Engine, args []string) error {
	return e.store.Downloads.Main(ctx, lazy.Key(args[0]))
}

func remount(ctx context.Context, e *Engine, args []string) error {
	return access.RestoreMounts(ctx, e.store, args[0])
}

func reconcile(ctx context.Context, e *Engine, args []string) error {
	vm, err := power.Acquire(ctx, e.store, args[0])
	if err != nil {
		return err
	}
	vm.Unlock()
	return nil
}

func finish(ctx context.Context, e *Engine, args []string) error {
	name, vmid := args[0], args[1]
	return cleanup.Finish(ctx, e.store, name, vmid)
}
