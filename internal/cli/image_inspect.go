package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/size"
)

func (a *app) imageInspectCommand() *cobra.Command {
	var remote bool
	var o image.RemoteOptions
	inspect := func(ctx context.Context, e *engine.Engine, ref string) (image.View, error) {
		if remote {
			return e.InspectRemoteImage(ctx, ref, o)
		}
		img, err := e.InspectImage(ref)
		return e.ViewImage(img), err
	}
	cmd := &cobra.Command{Use: "inspect REF...", Short: "Print an image as JSON, or several as an array", ValidArgsFunction: a.completeImages(many)}
	addInspect(a, cmd, inspect, viewImage)
	cmd.Flags().BoolVar(&remote, "remote", false, "describe what the registry has under that name, and download no layer")
	addPlainHTTPFlag(cmd.Flags(), &o.PlainHTTP)
	return cmd
}

func (a *app) imageHistoryCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "history REF", Short: "List the steps that made an image", Args: takes(1, 1), ValidArgsFunction: a.completeImages(1)}
	format := addFormatFlag(cmd)
	cmd.RunE = a.action(func(_ context.Context, e *engine.Engine, args []string) error {
		steps, err := e.ImageHistory(args[0])
		if err != nil {
			return err
		}
		return printList(a, *format, steps, "LAYER CREATED SIZE STEP", historyRow)
	})
	return cmd
}

// historyRow has only the start of a step, which may be a whole script.
func historyRow(step image.Step) []string {
	row := []string{"-", "-", "-", fmt.Sprintf("%.100s", strings.Join(strings.Fields(step.By), " "))}
	if step.Layer != "" {
		row[0] = image.ShortDigest(step.Layer)
		row[2] = size.Format(step.Size)
	}
	if !step.At.IsZero() {
		row[1] = timeCell(step.At)
	}
	return row
}

func (a *app) imageTagsCommand() *cobra.Command {
	var o image.RemoteOptions
	cmd := a.forImage("tags REPOSITORY", "List the tags of a repository in a registry", 1, func(ctx context.Context, e *engine.Engine, args []string) error {
		tags, err := e.ListTags(ctx, args[0], o)
		if err != nil {
			return err
		}
		for _, tag := range tags {
			a.println(tag)
		}
		return nil
	})
	addPlainHTTPFlag(cmd.Flags(), &o.PlainHTTP)
	return cmd
}
