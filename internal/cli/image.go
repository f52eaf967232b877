package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"cocoon-macos/internal/download"
	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/engine/filter"
	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/size"
)

func (a *app) imageCommand() *cobra.Command {
	return group(
		"image", "Pull, import, build, share and remove images",
		a.imagePullCommand(), a.imageImportCommand(), a.imageBuildCommand(), a.imageListCommand(), a.imageInspectCommand(), a.imageHistoryCommand(), a.imageTagsCommand(),
		a.imageTagCommand(), a.imagePushCommand(), a.imageSaveCommand(), a.imageRemoveCommand(),
	)
}

// forImage is a command with count arguments, the first of them a stored image.
func (a *app) forImage(use, short string, count int, run verb) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Args: takes(count, count), ValidArgsFunction: a.completeImages(1), RunE: a.action(run)}
}

func addPlainHTTPFlag(flags *pflag.FlagSet, target *bool) {
	flags.BoolVar(target, "plain-http", false, "speak to the registry without TLS")
}

func addConnectionsFlag(flags *pflag.FlagSet, target *int) {
	flags.IntVar(target, "connections", download.DefaultConnections, fmt.Sprintf("use `N` connections at once, at most %d", download.MaxConnections))
}

func (a *app) imagePullCommand() *cobra.Command {
	var o image.PullOptions
	cmd := a.forImage("pull REF|URL", "Download an image from a registry or a URL", 1, func(ctx context.Context, e *engine.Engine, args []string) error {
		pulled, err := e.PullImage(ctx, args[0], o)
		if err != nil {
			return err
		}
		noteIdlePull(ctx, pulled)
		return a.done(pulled.Digest().String(), nil)
	})
	cmd.Long = cmd.Short + ", and print its digest.\nAn interrupted pull continues where it was. A stored name costs no request unless --force." +
		"\nA name like macos:15+recovery is Apple's recovery image, which --installer macos:15 uses."
	cmd.Flags().BoolVarP(&o.Force, "force", "f", false, "ask again for a stored name, and fetch whatever is new, missing or damaged")
	cmd.Flags().BoolVar(&o.NoRAM, "no-ram", false, "leave a warm image's RAM in the registry")
	cmd.Flags().StringVar(&o.SHA256, "sha256", "", "the `HEX` digest that the URL's file, or the image or its manifest, must have")
	addConnectionsFlag(cmd.Flags(), &o.Connections)
	addPlainHTTPFlag(cmd.Flags(), &o.PlainHTTP)
	return cmd
}

// noteIdlePull says so if a pull moved nothing.
func noteIdlePull(ctx context.Context, pulled image.Pulled) {
	switch {
	case !pulled.Asked:
		event.Noticef(ctx, "nothing was downloaded: %s is stored already; --force asks whether it has changed", pulled.Name)
	case !pulled.Transferred:
		event.Noticef(ctx, "nothing was downloaded: every layer of %s is stored already", pulled.Name)
	}
}

func (a *app) imageImportCommand() *cobra.Command {
	var o image.ImportOptions
	cmd := &cobra.Command{
		Use: "import FILE REF", Short: "Store a qcow2, raw, vmdk, vhd, vhdx, vdi or dmg disk as an image", Args: takes(2, 2),
		RunE: a.action(func(ctx context.Context, e *engine.Engine, args []string) error {
			imported, err := e.ImportImageFile(ctx, args[0], args[1], o)
			return a.done(imported.Digest().String(), err)
		}),
	}
	cmd.Flags().BoolVar(&o.NoClobber, "no-clobber", false, "fail if an image has that name, rather than replace it")
	return cmd
}

func (a *app) imageListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list [REPOSITORY]", Aliases: []string{"ls"}, Short: "List the images", Args: takes(0, 1), ValidArgsFunction: a.completeImages(1)}
	addAllFlag(cmd)
	return listing[image.View, imageView]{
		keys: filter.Images(), list: listImages,
		header: "NAME TYPE SIZE DIGEST CREATED", row: imageRow, view: viewImage,
		names: "names", name: func(v image.View) string { return v.Name },
	}.addTo(a, cmd)
}

// listImages takes its argument, if there is one, as a pattern for the images' references.
func listImages(ctx context.Context, e *engine.Engine, args []string) ([]image.View, error) {
	var conditions []string
	for _, pattern := range args {
		conditions = append(conditions, "reference="+pattern)
	}
	wanted, err := filter.Images().Parse(conditions)
	if err != nil {
		return nil, err
	}
	views, err := e.ListImages(ctx)
	return wanted.Select(views), err
}

func imageRow(v image.View) []string {
	return []string{v.Name, v.Type, size.Format(v.Size), image.ShortDigest(v.ID), timeCell(v.CreatedAt)}
}

func (a *app) imageTagCommand() *cobra.Command {
	return a.forImage("tag REF NEW", "Give an image another name", 2, func(ctx context.Context, e *engine.Engine, args []string) error {
		tagged, err := e.TagImage(ctx, args[0], args[1])
		return a.done(tagged.Name, err)
	})
}

func (a *app) imagePushCommand() *cobra.Command {
	var o image.PushOptions
	cmd := &cobra.Command{Use: "push [LOCAL] REF", Short: "Upload what the registry lacks of an image", Args: takes(1, 2), ValidArgsFunction: a.completeImages(1)}
	cmd.Long = cmd.Short + ", and print the manifest's digest.\nREF names the registry. The image is LOCAL, which gets no further name here, or else the one stored as REF."
	cmd.RunE = a.action(func(ctx context.Context, e *engine.Engine, args []string) error {
		source, ref := "", args[0]
		if len(args) == 2 {
			source, ref = args[0], args[1]
		}
		if len(args) == 2 && source == "" { // a script's unset variable must not choose another image
			return fault.Invalid.Errorf("the name of the local image is empty")
		}
		pushed, err := e.PushImage(ctx, source, ref, o)
		return a.done(pushed.Manifest.String(), err)
	})
	addConnectionsFlag(cmd.Flags(), &o.Connections)
	addPlainHTTPFlag(cmd.Flags(), &o.PlainHTTP)
	cmd.Flags().BoolVar(&o.Index, "index", false, "give an image that has no index one, for --lazy; that changes its id")
	return cmd
}

func (a *app) imageSaveCommand() *cobra.Command {
	return a.forImage("save REF FILE", "Write an image as one flat qcow2", 2, func(ctx context.Context, e *engine.Engine, args []string) error {
		return a.done(args[1], e.SaveImageFile(ctx, args[0], args[1]))
	})
}

func (a *app) imageRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use: "rm REF...", Aliases: []string{"remove"}, Short: "Remove names, and the layers that nothing else needs",
		Args: takes(1, many), ValidArgsFunction: a.completeImages(many),
		RunE: a.action(a.each(func(ctx context.Context, e *engine.Engine, ref string) error {
			return a.done(ref, e.RemoveImage(ctx, ref))
		})),
	}
}
