package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/engine/filter"
	"cocoon-macos/internal/engine/watch"
)

func (a *app) eventsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "events", Short: "Follow every change to VMs, images, jobs and limits",
		Long: "Print a line for every change to VMs, images, jobs and limits, whoever makes it, until Ctrl-C.\n" +
			"It looks twice a second, so a shorter state may be skipped. Nothing is kept of the time before it began.",
	}
	conditions := addFilterFlag(cmd, "f", filter.Events())
	output := addTemplateFlag(cmd, "o", formatText)
	withInventory := cmd.Flags().Bool("inventory", false, "begin with an event that holds what there is already")
	cmd.Args = cobra.MatchAll(takes(0, 0), func(*cobra.Command, []string) error {
		if output.template != nil && output.template.isTable {
			return errors.New("events have no end, so they cannot be a table; leave that word out of --format")
		}
		return nil
	})
	cmd.RunE = a.action(func(ctx context.Context, e *engine.Engine, _ []string) error {
		wanted, err := filter.Events().Parse(*conditions)
		if err != nil {
			return err
		}
		return followEvents(ctx, e, wanted, func(events []watch.Event) error {
			if !*withInventory {
				events = slices.DeleteFunc(events, func(e watch.Event) bool { return e.Inventory != nil })
			}
			return a.printEvents(output, events)
		})
	})
	return cmd
}

func followEvents(ctx context.Context, e *engine.Engine, wanted filter.Filter[watch.Event], show func([]watch.Event) error) error {
	ctx, stop := context.WithCancel(ctx)
	var scanning sync.WaitGroup
	defer scanning.Wait()
	defer stop()
	watcher := watch.New(e)
	scanning.Go(func() { watcher.Run(ctx) })
	return watcher.Follow(ctx, wanted.Matches, show)
}

func (a *app) printEvents(output *formatOrTemplate, events []watch.Event) error {
	if output.template != nil {
		return printTemplate(a, output.template, events, viewEvent)
	}
	for _, e := range events {
		line := printable(eventLine(e))
		if output.format == formatJSON {
			var err error
			if line, err = jsonLine(e); err != nil {
				return err
			}
		}
		if err := a.printText(line + "\n"); err != nil {
			return err
		}
	}
	return nil
}

// eventLine is as Docker's: the time, the kind, the action, the name, and some details in brackets.
func eventLine(e watch.Event) string {
	name := e.Subject().Name
	if e.Job != nil {
		name = e.Job.ID
	}
	words := slices.DeleteFunc([]string{timeCell(e.Time), e.Kind(), e.Action(), name}, func(word string) bool { return word == "" })
	return strings.Join(words, " ") + " (" + strings.Join(eventDetails(e), ", ") + ")"
}

func eventDetails(e watch.Event) (details []string) {
	add := func(name, value string) {
		if value != "" {
			details = append(details, name+"="+value)
		}
	}
	switch {
	case e.Inventory != nil:
		return []string{fmt.Sprintf("vms=%d, images=%d, jobs=%d", len(e.Inventory.VMs), len(e.Inventory.Images), len(e.Inventory.Jobs))}
	case e.VM != nil:
		add("state", string(e.VM.State))
		if e.VM.PID == 0 && e.VM.LastExit != nil {
			add("last_exit", string(e.VM.LastExit.Reason))
		}
		add("image", e.VM.Image)
	case e.Image != nil:
		add("id", e.Image.ID.String())
	case e.Job != nil:
		add("state", string(e.Job.State))
		if e.Job.ExitCode != nil {
			add("exit_code", fmt.Sprint(*e.Job.ExitCode))
		}
		add("vm", e.Job.VM)
		add("source", e.Job.Source)
	case e.Limits != nil:
		return []string{fmt.Sprintf("vms=%d, memory=%s, running=%d, waiting=%d", e.Limits.Limits.VMs, memoryCell(e.Limits.Limits.MemoryMiB), e.Limits.Used.VMs, len(e.Limits.Waiting))}
	default:
		return []string{"none"}
	}
	labels := e.Subject().Labels
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		add("label."+key, labels[key])
	}
	return details
}
