package cli

import (
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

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

// addCopyFlags adds the flags that `vm cp` and a job share.
func addCopyFlags(flags *pflag.FlagSet, options *guest.Copy) {
	flags.StringArrayVar(&options.Ignore.Exclude, "exclude", nil, "leave what matches `PATTERN`, as in a .gitignore, out of a folder that is copied in; repeatable")
	flags.BoolVar(&options.Ignore.Git, "gitignore", false, "leave what git ignores, and .git, out of a folder that is copied in")
	flags.BoolVar(&options.IgnoreMissing, "ignore-missing", false, "skip a source that does not exist, or a glob that matches nothing")
}

func (a *app) cpCommand() *cobra.Command {
	var flags loginFlags
	var options guest.Copy
	var sudo bool
	cmd := &cobra.Command{
		Use: "cp SRC... DST", Short: "Copy files or trees to or from a guest", Args: takes(2, many), ValidArgsFunction: a.completeCopy,
		Long: "Copy files or trees, with their modes, times and links. One side is VM:PATH, absolute or relative to the home folder.\n" +
			"A source goes into a folder that exists, or else takes the name DST. Of FOLDER/. only the contents are copied.\n" +
			"A source in the guest may be a glob, such as 'mac:out/**/*.xml'. On the host's side, - is a tar stream.\n" +
			"Nothing is replaced until the whole of a source has arrived.",
		RunE: a.action(func(ctx context.Context, e *engine.Engine, args []string) error {
			login, err := flags.login(ctx)
			if err != nil {
				return err
			}
			sides, err := parseSides(args[:len(args)-1], args[len(args)-1])
			if err != nil {
				return err
			}
			transfer, err := a.planCopy(ctx, sides, options)
			if err != nil {
				return err
			}
			return e.WithGuest(ctx, sides.vm, login, func(c *guest.Client) error { return transfer(c.CopyingAsRoot(sudo)) })
		}),
	}
	addCopyFlags(cmd.Flags(), &options)
	cmd.Flags().BoolVar(&options.Parents, "parents", false, "make the missing folders of DST, which is itself one if it ends in / or has several sources")
	cmd.Flags().BoolVar(&sudo, "sudo", false, "read or write as root in the guest")
	flags.add(cmd.Flags())
	return cmd
}

// copySides are the arguments of `vm cp`.
type copySides struct {
	vm      string
	toGuest bool
	from    []string
	to      string
}

func parseSides(sources []string, destination string) (copySides, error) {
	toVM, to := splitGuestPath(destination)
	sides := copySides{vm: toVM, toGuest: toVM != "", to: to}
	for _, source := range sources {
		fromVM, from := splitGuestPath(source)
		switch {
		case (fromVM == "") == (toVM == ""):
			return sides, fault.Invalid.Errorf("exactly one side must be VM:PATH; write a host path that holds a colon as ./a:b")
		case source == "" || destination == "":
			return sides, fault.Invalid.Errorf("the host's path is empty; write . for the current folder")
		case (source == standardStream || destination == standardStream) && len(sources) > 1:
			return sides, fault.Invalid.Errorf("a copy to or from a tar stream takes one source")
		case fromVM != "" && sides.vm != "" && fromVM != sides.vm:
			return sides, fault.Invalid.Errorf("the sources are in %q and in %q; copy from one VM at a time", sides.vm, fromVM)
		case fromVM != "":
			sides.vm = fromVM
		}
		sides.from = append(sides.from, from)
	}
	return sides, nil
}

// planCopy returns what to do in the guest.
func (a *app) planCopy(ctx context.Context, sides copySides, files guest.Copy) (func(*guest.Client) error, error) {
	fromStream := sides.toGuest && sides.from[0] == standardStream
	if !files.Ignore.IsZero() && (fromStream || !sides.toGuest) {
		return nil, fault.Invalid.Errorf("--exclude and --gitignore filter only the host's folders; to pick among a guest's files, use a glob")
	}
	if fromStream {
		return func(c *guest.Client) error { return c.UploadArchive(ctx, os.Stdin, sides.to) }, nil
	}
	if !sides.toGuest && sides.to == standardStream {
		return func(c *guest.Client) error { return a.streamOut(ctx, c, sides.from[0], files) }, refuseTerminal("a tar stream")
	}
	files.To = sides.to
	files.Progress = event.Reporter(ctx)
	if sides.toGuest {
		return func(c *guest.Client) error { return c.UploadAll(ctx, sides.from, files) }, files.Ignore.Check()
	}
	return func(c *guest.Client) error { return c.DownloadAll(ctx, sides.from, files) }, nil
}

func (a *app) streamOut(ctx context.Context, c *guest.Client, from string, files guest.Copy) error {
	archive := guest.NewArchiveWriter(a.stdout)
	files.From = from
	files.To = "."
	if err := c.DownloadInto(ctx, files, archive); err != nil {
		return err
	}
	return archive.Close()
}

func refuseTerminal(what string) error {
	if isTerminal(os.Stdout) {
		return fault.Invalid.Errorf("%s would garble this terminal; redirect the output, or name a file", what)
	}
	return nil
}
