package cli

import (
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/guest"
)

// standardStream, in place of a file's name, is standard input or output.
const standardStream = "-"

// splitGuestPath reads VM:PATH. As for scp, a slash before the first colon marks a host path.
func splitGuestPath(arg string) (name, path string) {
	name, path, found := strings.Cut(arg, ":")
	if !found || name == "" || strings.Contains(name, "/") {
		return "", arg
	}
	return name, path
}

func (a *app) cpCommand() *cobra.Command {
	var flags loginFlags
	cmd := &cobra.Command{
		Use: "cp SRC DST", Short: "Copy a file or a tree to or from a guest", Args: takes(2, 2),
		Long: "Copy a file or a tree, with its modes, times and links. One side is VM:PATH, absolute or relative to the home folder.\n" +
			"A source goes into a folder that exists, or else takes the name DST. Of FOLDER/. only the contents are copied.\n" +
			"On the host's side, - is a tar stream. Nothing is replaced until the whole copy has arrived.",
		RunE: a.action(func(ctx context.Context, e *engine.Engine, args []string) error {
			login, err := flags.login(ctx)
			if err != nil {
				return err
			}
			name, transfer, err := a.planCopy(ctx, args[0], args[1])
			if err != nil {
				return err
			}
			return e.WithGuest(ctx, name, login, transfer)
		}),
	}
	flags.add(cmd.Flags())
	return cmd
}

// planCopy returns the VM that a copy involves, and what to do there.
func (a *app) planCopy(ctx context.Context, source, destination string) (string, func(*guest.Client) error, error) {
	fromVM, from := splitGuestPath(source)
	toVM, to := splitGuestPath(destination)
	files := guest.Copy{From: from, To: to, Progress: event.Reporter(ctx)}
	switch {
	case (fromVM == "") == (toVM == ""):
		return "", nil, fault.Invalid.Errorf("exactly one side must be VM:PATH; write a host path that holds a colon as ./a:b")
	case source == "" || destination == "":
		return "", nil, fault.Invalid.Errorf("the host's path is empty; write . for the current folder")
	case source == standardStream:
		return toVM, func(c *guest.Client) error { return c.UploadArchive(ctx, os.Stdin, to) }, nil
	case destination == standardStream:
		return fromVM, func(c *guest.Client) error { return c.DownloadArchive(ctx, from, a.stdout) }, refuseTerminal("a tar stream")
	case toVM != "":
		return toVM, func(c *guest.Client) error { return c.Upload(ctx, files) }, nil
	}
	return fromVM, func(c *guest.Client) error { return c.Download(ctx, files) }, nil
}

func refuseTerminal(what string) error {
	if isTerminal(os.Stdout) {
		return fault.Invalid.Errorf("%s would garble this terminal; redirect the output, or name a file", what)
	}
	return nil
}
