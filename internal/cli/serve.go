package cli

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"cocoon-macos/internal/api"
	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/mount"
)

func (a *app) serveCommand() *cobra.Command {
	config := api.Config{Version: version}
	cmd := &cobra.Command{Use: "serve", Short: "Serve the HTTP API and the web console", Args: takes(0, 0)}
	cmd.Long = "Serve the HTTP API and the web console, and print a link that signs a browser in.\n" +
		"Requests need the bearer token in the token file, which the first start makes. Any address but\n" +
		"loopback needs TLS or --behind-proxy. Other commands work beside the server, and VMs outlive it."
	flags := cmd.Flags()
	flags.StringVar(&config.Listen, "listen", api.DefaultListen, "listen on `ADDR`; port 0 picks a free one")
	flags.StringVar(&config.TokenFile, "token-file", "", "the token's `FILE`, made if missing (default api-token in the state directory)")
	flags.StringVar(&config.CertFile, "tls-cert", "", "serve HTTPS with the certificate chain in `FILE`")
	flags.StringVar(&config.KeyFile, "tls-key", "", "that certificate's private key `FILE`")
	flags.StringVar(&config.ProxyURL, "behind-proxy", "", "answer for the reverse proxy at `URL`, and allow plain HTTP on any address")
	var offered []string
	flags.StringArrayVar(&offered, "share", nil, "let requests mount a folder by a name, given as `NAME=DIR[:ro]`; repeatable")
	cmd.RunE = a.action(func(ctx context.Context, e *engine.Engine, _ []string) error {
		shares, err := mount.ParseShares(offered)
		if err != nil {
			return err
		}
		server, err := api.Listen(ctx, e.WithShares(shares), config)
		if err != nil {
			return err
		}
		slog.Info(fmt.Sprintf("listening on %s, with the token in %s", server.Addr(), server.TokenFile()))
		slog.Info(fmt.Sprintf("this link signs a browser in for the next %.0f minutes:", api.LinkLifetime.Minutes()))
		a.println(server.Link())
		a.stderr.stamp = true
		return server.Serve(ctx)
	})
	return cmd
}
