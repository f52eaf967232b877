package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/gc"
	"cocoon-macos/internal/size"
)

func (a *app) gcCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "gc", Short: "Remove what no VM, snapshot or image needs", Args: takes(0, 0)}
	cmd.Long = "Remove what no VM, snapshot or image needs: loose layers, paused downloads, and what killed commands left.\nIt is safe beside any other command."
	var o gc.Options
	cmd.Flags().BoolVar(&o.DryRun, "dry-run", false, "only say what would go")
	cmd.Flags().BoolVar(&o.BuildCache, "build-cache", false, "remove every cached step of builds, and not only those unused for 30 days")
	format := addFormatFlag(cmd)
	cmd.RunE = a.action(func(ctx context.Context, e *engine.Engine, _ []string) error {
		report, err := e.CollectGarbage(ctx, o)
		if *format == formatJSON { // what was removed is shown even if not all could be
			if printErr := printJSON(a, report); printErr != nil {
				return printErr
			}
			return err
		}
		each, total := "removed", "freed"
		if o.DryRun {
			each, total = "would remove", "would free"
		}
		for _, garbage := range report.Removed {
			path := strings.TrimPrefix(garbage.Path, e.StateDir()+"/")
			a.println(fmt.Sprintf("%s %s (%s)", each, path, size.Format(garbage.Size)))
		}
		return a.done(total+" "+size.Format(report.Freed), err)
	})
	return cmd
}

func (a *app) dfCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "df", Short: "Show what uses the space, and what removing it would free", Args: takes(0, 0)}
	format := addFormatFlag(cmd)
	cmd.RunE = a.action(func(ctx context.Context, e *engine.Engine, _ []string) error {
		usage, err := e.DiskUsage(ctx)
		switch {
		case err != nil:
			return err
		case *format == formatJSON:
			return printJSON(a, usage)
		}
		const total = "total"
		return printList(a, *format, append(usage.Items, gc.Use{Kind: total, Size: usage.Total}), "TYPE NAME SIZE FREES", func(use gc.Use) []string {
			row := []string{string(use.Kind), use.Name, size.Format(use.Size), size.Format(use.Frees)}
			if use.Kind == total {
				row[3] = ""
			}
			return row
		})
	})
	return cmd
}

func (a *app) verifyCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "verify", Short: "Check every layer and record", Args: takes(0, 0)}
	format := addFormatFlag(cmd)
	cmd.RunE = a.action(func(ctx context.Context, e *engine.Engine, _ []string) error {
		verdict, err := e.Verify(ctx)
		if err != nil {
			return err
		}
		if *format == formatJSON {
			err = printJSON(a, verdict)
		} else {
			a.printVerdict(verdict)
		}
		if len(verdict.Problems) > 0 {
			return fmt.Errorf("problems found: %d", len(verdict.Problems))
		}
		return err
	})
	return cmd
}

func (a *app) printVerdict(verdict gc.Verdict) {
	for _, problem := range verdict.Problems {
		a.println(problem.What + ": " + problem.Detail)
		if len(problem.VMs) > 0 {
			a.println("  affects VMs: " + strings.Join(problem.VMs, ", "))
		}
		if len(problem.Images) > 0 {
			a.println("  affects images: " + strings.Join(problem.Images, ", "))
		}
		if problem.BuildCache {
			a.println("  affects the build cache, which `cocoon-macos gc --build-cache` empties")
		}
	}
	if len(verdict.Problems) == 0 {
		a.println(fmt.Sprintf("ok (layers: %d, VMs: %d, images: %d)", verdict.Layers, verdict.VMs, verdict.Images))
	}
}
