package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/engine/filter"
)

// listing is how one kind of item is listed. V is the item as a template sees it.
type listing[T, V any] struct {
	keys   filter.Keys[T]
	list   func(ctx context.Context, e *engine.Engine, args []string) ([]T, error)
	header string
	row    func(T) []string
	view   func(T) V
	// name is what --quiet prints, and names is the word for that.
	name  func(T) string
	names string
}

// addTo makes cmd print the listing, with --quiet, --filter and --format.
func (l listing[T, V]) addTo(a *app, cmd *cobra.Command) *cobra.Command {
	quiet := cmd.Flags().BoolP("quiet", "q", false, "print only the "+l.names)
	conditions := addFilterFlag(cmd, "f", l.keys)
	output := addTemplateFlag(cmd, "o", formatTable)
	cmd.Args = cobra.MatchAll(cmd.Args, func(cmd *cobra.Command, _ []string) error {
		if *quiet && cmd.Flags().Changed("format") {
			return errors.New("give --quiet or --format, not both")
		}
		return nil
	})
	cmd.RunE = a.action(func(ctx context.Context, e *engine.Engine, args []string) error {
		wanted, err := l.keys.Parse(*conditions)
		if err != nil {
			return err
		}
		items, err := l.list(ctx, e, args)
		if err != nil {
			return err
		}
		items = wanted.Select(items)
		switch {
		case *quiet:
			for _, item := range items {
				a.println(l.name(item))
			}
			return nil
		case output.template != nil:
			return printTemplate(a, output.template, items, l.view)
		}
		return printList(a, output.format, items, l.header, l.row)
	})
	return cmd
}

func addFilterFlag[T any](cmd *cobra.Command, shorthand string, keys filter.Keys[T]) *[]string {
	usage := "take only what meets `KEY=VALUE`, with the keys " + strings.Join(keys.Names(), ", ") + " (repeatable)"
	conditions := cmd.Flags().StringArrayP("filter", shorthand, nil, usage)
	completeFlag(cmd, "filter", completeFilter(keys))
	return conditions
}

// addAllFlag accepts Docker's --all, without which its listings leave some items out.
func addAllFlag(cmd *cobra.Command) {
	cmd.Flags().BoolP("all", "a", false, "list all, as is always done")
}

// addInspect makes cmd print what its arguments name: one as a JSON object, several as an array, or each by a template.
// One that fails does not hide the others.
func addInspect[T, V any](a *app, cmd *cobra.Command, inspect func(context.Context, *engine.Engine, string) (T, error), view func(T) V) {
	output := addTemplateFlag(cmd, "f", formatJSON)
	cmd.Args = takes(1, many)
	cmd.RunE = a.action(func(ctx context.Context, e *engine.Engine, names []string) error {
		found := []T{}
		failure := a.each(func(ctx context.Context, e *engine.Engine, name string) error {
			item, err := inspect(ctx, e, name)
			if err == nil {
				found = append(found, item)
			}
			return err
		})(ctx, e, names)
		var err error
		switch {
		case output.template != nil:
			err = printTemplate(a, output.template, found, view)
		case len(names) > 1:
			err = printJSON(a, found)
		case failure == nil:
			err = printJSON(a, found[0])
		}
		if err != nil {
			return err
		}
		return failure
	})
}
