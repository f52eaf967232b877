package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/mcp"
	"cocoon-macos/internal/vm/spec"
)

const groupAgent spec.Group = "Agent"

func (a *app) mcpCommand() *cobra.Command {
	config := mcp.Config{Version: version}
	var settings settingFlags
	isComplete := func(*cobra.Command, []string) error { return checkAgentFlags(config, settings) }
	cmd := &cobra.Command{
		Use: "mcp", Short: "Give an AI agent VMs, over the Model Context Protocol",
		Args: cobra.MatchAll(takes(0, 0), isComplete), ValidArgsFunction: cobra.NoFileCompletions,
		Long: "Serve the Model Context Protocol on standard input and output, for a client that starts this command.\n" +
			"The agent can make VMs from what --image, --warm and --warm-image list, and use the VMs that --vm lists.\n" +
			"It sees nothing else, and chooses no setting. The VMs that it makes are removed when this command ends, however it ends.",
		RunE: a.action(func(ctx context.Context, e *engine.Engine, _ []string) (err error) {
			config.Template.Settings, err = settings.change(ctx)
			if err != nil {
				return err
			}
			// A write to a client that has gone must fail, and not kill us before the guests' commands are ended.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
			a.stderr.stamp = true
			return mcp.Serve(ctx, e, config, os.Stdin, os.Stdout)
		}),
	}
	addGroup(cmd.Flags(), groupAgent, func(flags *pflag.FlagSet) {
		flags.StringArrayVar(&config.Images, "image", nil, "let the agent make VMs from this `IMAGE`; repeatable")
		flags.StringArrayVar(&config.WarmVMs, "warm", nil, "let it make warm clones of this suspended `VM`; repeatable")
		flags.StringArrayVar(&config.WarmImages, "warm-image", nil, "let it resume the RAM of this `IMAGE`, which you trust; repeatable")
		flags.StringArrayVar(&config.VMs, "vm", nil, "let it use, start and restore this `VM`, which keeps its own settings; repeatable")
		addLazyFlag(flags, &config.Template.Lazy)
		flags.IntVar(&config.MaxVMs, "max", mcp.DefaultMaxVMs, "let it have at most `N` VMs of its own")
		flags.IntVar(&config.ScreenWidth, "screenshot-width", mcp.DefaultScreenWidth, "scale screenshots down to at most this many `PIXELS` across")
		timeoutFlag(flags, &config.QueueTimeout, "queue-timeout", mcp.DefaultQueueTimeout, "how long to wait for a place, if the host is at its limits")
	})
	settings = addSettingFlags(cmd.Flags(), spec.Settings())
	cmd.Flags().Lookup("egress").Usage = spec.Egress.Help + " (an agent's VM has public, or its warm source's narrower policy)"
	return cmd
}

func checkAgentFlags(config mcp.Config, settings settingFlags) error {
	creates := len(config.Images)+len(config.WarmVMs)+len(config.WarmImages) > 0
	switch {
	case !creates && len(config.VMs) == 0:
		return errors.New("the agent could do nothing; give --image, --warm, --warm-image or --vm")
	case !creates && settings.given():
		return errors.New("a --vm keeps its own settings, so change them with `vm set`; the flags here are for the VMs that the agent makes")
	case config.MaxVMs < 1:
		return fmt.Errorf("--max must be at least 1, not %d", config.MaxVMs)
	case config.ScreenWidth < mcp.MinScreenWidth || config.ScreenWidth > mcp.MaxScreenWidth:
		return fmt.Errorf("--screenshot-width must be from %d to %d, not %d", mcp.MinScreenWidth, mcp.MaxScreenWidth, config.ScreenWidth)
	}
	return nil
}
