//go:build linux

package node

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	vklog "github.com/virtual-kubelet/virtual-kubelet/log"
	vkslog "github.com/virtual-kubelet/virtual-kubelet/log/slog"
	"k8s.io/klog/v2"

	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/env"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/job"
	"cocoon-macos/internal/process"
	"cocoon-macos/internal/vocab"
)

// version is set by the linker.
var version = "dev"

// Main runs the command line and returns its exit code.
func Main(args []string) int {
	ctx, stop := signal.NotifyContext(forOperator(context.Background()), os.Interrupt, syscall.SIGTERM)
	defer stop()
	root := Root()
	parsed := false
	root.PersistentPreRunE = func(*cobra.Command, []string) error {
		parsed = true
		return startLog()
	}
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	fmt.Fprintln(os.Stderr, "error:", vocab.Explain(ctx, err))
	if !parsed || fault.KindOf(err) == fault.Invalid {
		return 2
	}
	return 1
}

// Root returns the command, from which the manual page is made too.
func Root() *cobra.Command {
	var flags flags
	root := &cobra.Command{
		Use: "cocoon-macos-node", Short: "Make this host a Kubernetes node whose pods are macOS VMs", Args: cobra.NoArgs,
		Long: "Make this host a Kubernetes node whose pods are macOS VMs.\n" +
			"The VMs and their commands go on when this program ends, and it adopts them when it starts again.",
		Example: "  cocoon-macos-node --kubeconfig /etc/cocoon-macos/kubeconfig --listen 192.0.2.10 --slots 4",
		Version: version, SilenceErrors: true, SilenceUsage: true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := flags.config(cmd.Context())
			if err != nil {
				return err
			}
			return serve(cmd.Context(), config)
		},
	}
	flags.add(root.Flags())
	root.AddCommand(&cobra.Command{
		Use: job.RunnerCommand, Hidden: true, Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error { return followCommand(cmd.Context(), args[0], args[1]) },
	})
	return root
}

// followCommand is the runner of a pod's command, which goes on while the node is restarted.
func followCommand(ctx context.Context, stateDir, vm string) error {
	process.DropInherited(3)
	e, err := engine.Open(engine.Config{StateDir: stateDir})
	if err != nil {
		return err
	}
	return e.FollowCommand(vocab.With(ctx, podWords{}), vm, os.Stdin)
}

// startLog sends our messages and the libraries' to standard error.
func startLog() error {
	level, err := env.LogLevel()
	if err != nil {
		return err
	}
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
	slog.SetDefault(logger)
	klog.SetSlogLogger(logger)
	vklog.L = vkslog.FromSlog(logger)
	return nil
}
