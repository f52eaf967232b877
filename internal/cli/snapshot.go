package cli

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/engine/filter"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/vm/disk"
)

// forSnapshot is a command for a VM and a tag, which is its second argument or else --tag.
func (a *app) forSnapshot(name, short, tagUsage string, run func(ctx context.Context, e *engine.Engine, vm, tag string) error) *cobra.Command {
	cmd := &cobra.Command{Use: name + " VM [TAG]", Short: short, Args: takes(1, 2), ValidArgsFunction: a.completeVMAndSnapshot}
	tagFlag := cmd.Flags().String("tag", "", tagUsage)
	cmd.RunE = a.action(func(ctx context.Context, e *engine.Engine, args []string) error {
		tag, err := argumentOrFlag(args, 1, "tag", *tagFlag)
		if err != nil {
			return err
		}
		return run(ctx, e, args[0], tag)
	})
	return cmd
}

func (a *app) snapshotCommand() *cobra.Command {
	var remove bool
	run := func(ctx context.Context, e *engine.Engine, vm, tag string) error {
		if remove {
			return a.done(tag, e.DeleteSnapshot(ctx, vm, tag))
		}
		return a.done(e.TakeSnapshot(ctx, vm, tag))
	}
	cmd := a.forSnapshot("snapshot", "Take a snapshot of a VM's disks and NVRAM, stopped or running", "the snapshot's `TAG` (default from the time)", run)
	cmd.Flags().BoolVar(&remove, "delete", false, "delete the snapshot with that tag")
	return cmd
}

func (a *app) snapshotsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "snapshots VM", Short: "List a VM's snapshots", Args: takes(1, 1), ValidArgsFunction: a.completeVMs(1)}
	return listing[disk.SnapshotInfo, snapshotView]{
		keys: filter.Snapshots(),
		list: func(_ context.Context, e *engine.Engine, args []string) ([]disk.SnapshotInfo, error) {
			return e.ListSnapshots(args[0])
		},
		header: "TAG LIVE STORAGE LAYERS CREATED NOTE", row: snapshotRow, view: viewSnapshot,
		names: "tags", name: func(s disk.SnapshotInfo) string { return s.Tag },
	}.addTo(a, cmd)
}

func snapshotRow(s disk.SnapshotInfo) []string {
	note := "-"
	if s.Unsynced {
		note = "the guest did not sync"
	}
	return []string{s.Tag, strconv.FormatBool(s.Live), size.Format(s.Storage), strconv.Itoa(s.Layers), timeCell(s.Created), note}
}

func (a *app) restoreCommand() *cobra.Command {
	var force bool
	var vnc vncFlags
	run := func(ctx context.Context, e *engine.Engine, vm, tag string) error {
		return a.done(e.Restore(ctx, vm, disk.RestoreOptions{Tag: tag, Force: force, VNC: vnc.vnc()}))
	}
	cmd := a.forSnapshot("restore", "Put a VM's disks back as a snapshot has them", "the snapshot's `TAG` (default the newest)", run)
	cmd.Flags().BoolVarP(&force, "force", "f", false, "cut a running VM's power and start it again, or discard a suspended VM's RAM")
	vnc.add(cmd.Flags())
	return cmd
}

func (a *app) compactCommand() *cobra.Command {
	return a.forOneVM("compact VM", "Merge the layers that no snapshot or clone needs apart", func(ctx context.Context, e *engine.Engine, args []string) error {
		return a.done(args[0], e.Compact(ctx, args[0]))
	})
}

func (a *app) commitCommand() *cobra.Command {
	var o disk.CommitOptions
	cmd := a.forOneVM("commit VM REF", "Store a VM's system disk as an image", func(ctx context.Context, e *engine.Engine, args []string) error {
		committed, err := e.Commit(ctx, args[0], args[1], o)
		return a.done(committed.Digest().String(), err)
	})
	cmd.Long = cmd.Short + ", and print its digest.\nThe VM's hardware, user, labels, default variables and working folder become the image's defaults."
	addImageContentFlags(cmd.Flags(), &o)
	cmd.Flags().BoolVar(&o.Warm, "warm", false, "store a suspended VM's RAM too, which anyone who can pull the image can read")
	return cmd
}

func addImageContentFlags(flags *pflag.FlagSet, o *disk.CommitOptions) {
	flags.BoolVar(&o.WithPassword, "with-password", false, "store the login's password, which anyone who can pull the image can read")
	flags.BoolVar(&o.KeepIdentity, "keep-identity", false, "give VMs from the image this serial number, UUID and MAC, so that Setup Assistant stays closed (untested on macOS)")
}

func (a *app) exportCommand() *cobra.Command {
	var localName string
	var o image.PushOptions
	cmd := a.forOneVM("export VM REF", "Push a VM's system disk as one flat blob, which oras reads", func(ctx context.Context, e *engine.Engine, args []string) error {
		pushed, err := e.Export(ctx, args[0], args[1], localName, o)
		return a.done(pushed.Manifest.String(), err)
	})
	cmd.Flags().StringVar(&localName, "local-name", "", "also store it as the image `NAME`")
	addPlainHTTPFlag(cmd.Flags(), &o.PlainHTTP)
	return cmd
}
