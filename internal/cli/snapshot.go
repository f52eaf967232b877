package cli

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/vm/disk"
)

func (a *app) snapshotCommand() *cobra.Command {
	var tag string
	var remove bool
	cmd := a.forOneVM("snapshot VM", "Take a snapshot of a VM's disks and NVRAM, stopped or running", func(ctx context.Context, e *engine.Engine, args []string) error {
		if remove {
			return a.done(tag, e.DeleteSnapshot(ctx, args[0], tag))
		}
		return a.done(e.TakeSnapshot(ctx, args[0], tag))
	})
	cmd.Flags().StringVar(&tag, "tag", "", "the snapshot's `TAG` (default from the time)")
	cmd.Flags().BoolVar(&remove, "delete", false, "delete the snapshot that --tag names")
	return cmd
}

func (a *app) snapshotsCommand() *cobra.Command {
	var format *format
	cmd := a.forOneVM("snapshots VM", "List a VM's snapshots", func(ctx context.Context, e *engine.Engine, args []string) error {
		list, err := e.ListSnapshots(args[0])
		if err != nil {
			return err
		}
		return printList(a, *format, list, "TAG LIVE STORAGE LAYERS CREATED NOTE", func(s disk.SnapshotInfo) []string {
			note := "-"
			if s.Unsynced {
				note = "the guest did not sync"
			}
			return []string{s.Tag, strconv.FormatBool(s.Live), size.Format(s.Storage), strconv.Itoa(s.Layers), timeCell(s.Created), note}
		})
	})
	format = addFormatFlag(cmd)
	return cmd
}

func (a *app) restoreCommand() *cobra.Command {
	var o disk.RestoreOptions
	var vnc vncFlags
	cmd := a.forOneVM("restore VM", "Put a VM's disks back as a snapshot has them", func(ctx context.Context, e *engine.Engine, args []string) error {
		o.VNC = vnc.vnc()
		return a.done(e.Restore(ctx, args[0], o))
	})
	cmd.Flags().StringVar(&o.Tag, "tag", "", "the snapshot's `TAG` (default the newest)")
	cmd.Flags().BoolVarP(&o.Force, "force", "f", false, "cut a running VM's power and start it again, or discard a suspended VM's RAM")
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
