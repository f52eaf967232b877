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
	var keys guest.Keys
	cmd := &cobra.Command{
		Use: "key VM CHORD...", Short: "Press keys and chords on a VM's keyboard", Args: takes(2, many), ValidArgsFunction: a.completeVMs(1),
		Long: "Press chords, one after the other. A chord is modifiers and a key, joined by - or +.\n\n" +
			"Modifiers: cmd, ctrl, alt or option, shift\n" +
			"Keys:      any character, enter, tab, space, esc, delete, forward-delete, up, down, left, right,\n" +
			"           home, end, page-up, page-down, caps-lock, f1 to f12\n\n" +
			"xdotool's names work too, such as Return, super, Page_Down and KP_Enter.\n" +
			"But Delete erases to the left, as on a Mac.",
		RunE: a.action(func(ctx context.Context, e *engine.Engine, args []string) error {
			keys.Chords = args[1:]
			return e.PressKeys(ctx, args[0], keys)
		}),
	}
	cmd.Flags().Var(optional[int]{&keys.Repeat, strconv.Atoi, "N"}, "repeat", "press the chords N times")
	timeoutFlag(cmd.Flags(), &keys.Hold, "hold", 0, "keep the chord down for this long")
	return cmd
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

// parsePair reads X,Y.
func parsePair(pair string) (image.Point, error) {
	x, y, _ := strings.Cut(pair, ",")
	return parsePixel(x, y)
}

// clickFlags are the options of `click`.
type clickFlags struct {
	guest.Click
	via []string
}

// click returns the click at the pixel that args name, if they name one.
func (f clickFlags) click(args []string) (guest.Click, error) {
	click := f.Click
	for _, pair := range f.via {
		pixel, err := parsePair(pair)
		if err != nil {
			return click, err
		}
		click.Via = append(click.Via, pixel)
	}
	if len(args) == 0 && (click.Down || click.Up) {
		return click, nil
	}
	if len(args) != 2 {
		return click, fault.Invalid.Errorf("say where to click: give X and Y")
	}
	at, err := parsePixel(args[0], args[1])
	click.At = &at
	return click, err
}

func (a *app) clickCommand() *cobra.Command {
	var f clickFlags
	cmd := &cobra.Command{
		Use: "click VM [X Y]", Short: "Click, drag or scroll at a pixel of a VM's screenshot", Args: takes(1, 3), ValidArgsFunction: a.completeVMs(1),
		RunE: a.action(func(ctx context.Context, e *engine.Engine, args []string) error {
			click, err := f.click(args[1:])
			if err != nil {
				return err
			}
			return e.Click(ctx, args[0], click)
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&f.Button, "button", "left", "the `BUTTON`: left, right or middle")
	flags.StringSliceVar(&f.Modifiers, "modifiers", nil, "hold these `KEYS` meanwhile, such as cmd or cmd-shift")
	flags.BoolVar(&f.Double, "double", false, "click twice")
	flags.BoolVar(&f.Triple, "triple", false, "click three times")
	flags.BoolVar(&f.Down, "down", false, "press the button and leave it down; X and Y may be left out")
	flags.BoolVar(&f.Up, "up", false, "let the button go; X and Y may be left out")
	flags.Var(optional[image.Point]{&f.DragTo, parsePair, "X,Y"}, "drag-to", "hold the button, and let it go at this pixel")
	flags.StringArrayVar(&f.via, "via", nil, "drag through the pixel `X,Y` on the way; repeatable")
	flags.Var(optional[int]{&f.Scroll, strconv.Atoi, "N"}, "scroll", "press nothing, and turn the wheel down by N steps, or up if N is negative")
	flags.Var(optional[int]{&f.ScrollX, strconv.Atoi, "N"}, "scroll-x", "press nothing, and scroll right by N steps, or left if N is negative")
	return cmd
}
