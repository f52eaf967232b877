package cli

import (
	"context"
	"image"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/userfile"
	"cocoon-macos/internal/vm/access"
	"cocoon-macos/internal/wait"
)

func (a *app) screenCommands() []*cobra.Command {
	return []*cobra.Command{a.screenshotCommand(), a.typeCommand(), a.keyCommand(), a.moveCommand(), a.clickCommand()}
}

func (a *app) screenshotCommand() *cobra.Command {
	return &cobra.Command{
		Use: "screenshot VM FILE", Short: "Save a VM's screen as a PNG; - is standard output", Args: takes(2, 2), ValidArgsFunction: a.completeVMs(1),
		RunE: a.action(func(ctx context.Context, e *engine.Engine, args []string) error {
			picture, err := e.Screenshot(ctx, args[0], access.FullSize)
			if err != nil {
				return err
			}
			if args[1] != standardStream {
				return userfile.Write(ctx, args[1], picture)
			}
			if err := refuseTerminal("a PNG"); err != nil {
				return err
			}
			_, err = a.stdout.Write(picture)
			return err
		}),
	}
}

func (a *app) typeCommand() *cobra.Command {
	var interval time.Duration
	cmd := &cobra.Command{
		Use: "type VM TEXT", Short: "Type on a VM's keyboard; - reads standard input", Args: takes(2, 2), ValidArgsFunction: a.completeVMs(1),
		Long: "Type text on a VM's US keyboard. If any character has no key, nothing is typed.\n" +
			"A TEXT of - reads standard input, which keeps a password out of `ps`.",
		RunE: a.action(func(ctx context.Context, e *engine.Engine, args []string) (err error) {
			text := args[1]
			if text == standardStream {
				if text, err = wait.OrAbandon(ctx, func() (string, error) { return readText(os.Stdin, guest.MaxText) }); err != nil {
					return err
				}
			}
			return e.Type(ctx, args[0], text, interval)
		}),
	}
	timeoutFlag(cmd.Flags(), &interval, "interval", guest.KeyInterval, "the time from one key to the next; a busy guest needs more")
	return cmd
}

func (a *app) keyCommand() *cobra.Command {
	return &cobra.Command{
		Use: "key VM CHORD...", Short: "Press keys and chords on a VM's keyboard", Args: takes(2, many), ValidArgsFunction: a.completeVMs(1),
		Long: "Press chords, one after the other. A chord is modifiers and a key, joined by - or +.\n\n" +
			"Modifiers: cmd, ctrl, alt or option, shift\n" +
			"Keys:      any character, enter, tab, space, esc, delete, forward-delete, up, down, left, right,\n" +
			"           home, end, page-up, page-down, caps-lock, f1 to f12",
		RunE: a.action(func(ctx context.Context, e *engine.Engine, args []string) error {
			return e.PressKeys(ctx, args[0], args[1:])
		}),
	}
}

func parsePixel(x, y string) (image.Point, error) {
	column, badX := strconv.Atoi(strings.Trim(x, " ,"))
	row, badY := strconv.Atoi(strings.TrimSpace(y))
	if badX != nil || badY != nil {
		return image.Point{}, fault.Invalid.Errorf("X %q and Y %q must be whole numbers of pixels", x, y)
	}
	return image.Pt(column, row), nil
}

func (a *app) moveCommand() *cobra.Command {
	return &cobra.Command{
		Use: "move VM X Y", Short: "Move a VM's pointer to a pixel of its screenshot", Args: takes(3, 3), ValidArgsFunction: a.completeVMs(1),
		RunE: a.action(func(ctx context.Context, e *engine.Engine, args []string) error {
			to, err := parsePixel(args[1], args[2])
			if err != nil {
				return err
			}
			return e.MovePointer(ctx, args[0], to)
		}),
	}
}

func (a *app) clickCommand() *cobra.Command {
	var click guest.Click
	cmd := &cobra.Command{
		Use: "click VM X Y", Short: "Click, drag or scroll at a pixel of a VM's screenshot", Args: takes(3, 3), ValidArgsFunction: a.completeVMs(1),
		RunE: a.action(func(ctx context.Context, e *engine.Engine, args []string) (err error) {
			if click.At, err = parsePixel(args[1], args[2]); err != nil {
				return err
			}
			return e.Click(ctx, args[0], click)
		}),
	}
	parsePair := func(pair string) (image.Point, error) {
		x, y, _ := strings.Cut(pair, ",")
		return parsePixel(x, y)
	}
	cmd.Flags().StringVar(&click.Button, "button", "left", "the `BUTTON`: left, right or middle")
	cmd.Flags().BoolVar(&click.Double, "double", false, "click twice")
	cmd.Flags().Var(optional[image.Point]{&click.DragTo, parsePair, "X,Y"}, "drag-to", "hold the button, and let it go at this pixel")
	cmd.Flags().Var(optional[int]{&click.Scroll, strconv.Atoi, "N"}, "scroll", "press nothing, and turn the wheel down by N steps, or up if N is negative")
	return cmd
}
