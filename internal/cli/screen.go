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
	"cocoon-macos/internal/ocr"
	"cocoon-macos/internal/userfile"
	"cocoon-macos/internal/vm/access"
	"cocoon-macos/internal/wait"
)

func (a *app) screenCommands() []*cobra.Command {
	return []*cobra.Command{a.screenshotCommand(), a.typeCommand(), a.keyCommand(), a.moveCommand(), a.clickCommand()}
}

func (a *app) screenshotCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "screenshot VM [FILE]", Short: "Save a VM's screen as a PNG, or list its text", Args: takes(1, 2), ValidArgsFunction: a.completeVMs(1),
		Long: "Save a VM's screen as a PNG. A FILE of - is standard output.\n" +
			"With --text, list the lines of text on the screen, each with its box. That needs Tesseract, and no FILE.",
	}
	text := cmd.Flags().Bool("text", false, "list the text on the screen; as JSON, each word too")
	format := addFormatFlag(cmd)
	cmd.RunE = a.action(func(ctx context.Context, e *engine.Engine, args []string) error {
		hasFile := len(args) == 2
		switch {
		case !*text && !hasFile:
			return fault.Invalid.Errorf("an argument is missing: give a FILE for the picture, or --text")
		case !*text && cmd.Flags().Changed("format"):
			return fault.Invalid.Errorf("--format goes with --text; the picture is always a PNG")
		case *text && hasFile && args[1] == standardStream:
			return fault.Invalid.Errorf("--text takes standard output; give the picture a file, or leave out the -")
		}
		if hasFile {
			if err := a.saveScreenshot(ctx, e, args[0], args[1]); err != nil {
				return err
			}
		}
		if !*text {
			return nil
		}
		screen, err := e.ReadScreen(ctx, args[0])
		if err != nil {
			return err
		}
		return a.printScreenText(*format, screen)
	})
	return cmd
}

func (a *app) saveScreenshot(ctx context.Context, e *engine.Engine, name, file string) error {
	picture, err := e.Screenshot(ctx, name, access.FullSize)
	if err != nil {
		return err
	}
	if file != standardStream {
		return userfile.Write(ctx, file, picture)
	}
	if err := refuseTerminal("a PNG"); err != nil {
		return err
	}
	_, err = a.stdout.Write(picture)
	return err
}

func (a *app) printScreenText(f format, screen ocr.Screen) error {
	if f == formatJSON {
		return printJSON(a, screen)
	}
	return printList(a, f, screen.Lines, "X Y WIDTH HEIGHT LABEL TEXT", func(line ocr.Line) []string {
		var cells []string
		for _, number := range []int{line.Box.X, line.Box.Y, line.Box.Width, line.Box.Height, line.Label} {
			cells = append(cells, strconv.Itoa(number))
		}
		return append(cells, line.Text)
	})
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
	via   []string
	text  *string
	query ocr.Query
}

// run makes the click in a VM, at the pixel that the arguments name or on the text.
func (f clickFlags) run(ctx context.Context, e *engine.Engine, name string, pixel []string) error {
	click := f.Click
	for _, pair := range f.via {
		point, err := parsePair(pair)
		if err != nil {
			return err
		}
		click.Via = append(click.Via, point)
	}
	switch {
	case f.text != nil && len(pixel) > 0:
		return fault.Invalid.Errorf("give --text, or X and Y, not both; put quotes around a phrase of several words")
	case f.text != nil:
		f.query.Phrase = *f.text
		_, _, err := e.ClickText(ctx, name, f.query, click)
		return err
	case f.query != ocr.Query{}:
		return fault.Invalid.Errorf("--partial and --index go with --text")
	case len(pixel) == 0 && (click.Down || click.Up):
		return e.Click(ctx, name, click)
	case len(pixel) != 2:
		return fault.Invalid.Errorf("an argument is missing: give X and Y, or --text")
	}
	at, err := parsePixel(pixel[0], pixel[1])
	if err != nil {
		return err
	}
	click.At = &at
	return e.Click(ctx, name, click)
}

func (a *app) clickCommand() *cobra.Command {
	var f clickFlags
	cmd := &cobra.Command{
		Use: "click VM [X Y]", Short: "Click, drag or scroll at a pixel or on a label", Args: takes(1, 3), ValidArgsFunction: a.completeVMs(1),
		Long: "Click, drag or scroll at a pixel of a VM's screenshot, or on the label that --text names.\n" +
			"--text needs Tesseract. If the label is not there exactly once, nothing is clicked, and the error says what was seen.",
		RunE: a.action(func(ctx context.Context, e *engine.Engine, args []string) error {
			return f.run(ctx, e, args[0], args[1:])
		}),
	}
	asIs := func(text string) (string, error) { return text, nil }
	flags := cmd.Flags()
	flags.Var(optional[string]{&f.text, asIs, "PHRASE"}, "text", "click the label that reads PHRASE, in place of X and Y")
	flags.BoolVar(&f.query.Partial, "partial", false, "let the phrase be some words of a longer label")
	flags.Var(optional[int]{&f.query.Index, strconv.Atoi, "N"}, "index", "of several matches, click the Nth in reading order")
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
