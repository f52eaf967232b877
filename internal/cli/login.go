package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/plaintext"
	"cocoon-macos/internal/wait"
)

// maxPassword leaves room for the JSON keys that some registries take as one.
const maxPassword = 64 << 10

// forRegistry is a command that acts on one registry and needs no state directory.
func (a *app) forRegistry(use, short string, run func(ctx context.Context, host string) error) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, Args: takes(1, 1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			a.parsed = true
			host, err := engine.ParseRegistry(args[0])
			if err != nil {
				return err
			}
			return a.done(host, run(cmd.Context(), host))
		},
	}
}

func (a *app) logoutCommand() *cobra.Command {
	return a.forRegistry("logout HOST", "Forget the login for a registry", engine.LogOut)
}

func (a *app) loginCommand() *cobra.Command {
	var login registryLogin
	var plainHTTP bool
	cmd := a.forRegistry("login HOST", "Check and store the login for a registry", func(ctx context.Context, host string) error {
		given, err := login.complete(ctx)
		if err != nil {
			return err
		}
		return engine.LogIn(ctx, host, strings.TrimSpace(given.user), given.password, plainHTTP)
	})
	cmd.Long = cmd.Short + ".\nIt goes where Docker keeps its own: in ~/.docker/config.json, or to the credential helper named there."
	cmd.Flags().StringVarP(&login.user, "username", "u", "", "the `USER` (default: ask)")
	cmd.Flags().StringVarP(&login.password, "password", "p", "", "the `PASSWORD` or token (default: ask)")
	cmd.Flags().BoolVar(&login.fromStdin, "password-stdin", false, "read the password or token from standard input")
	cmd.MarkFlagsMutuallyExclusive("password", "password-stdin")
	addPlainHTTPFlag(cmd.Flags(), &plainHTTP)
	return cmd
}

type registryLogin struct {
	user, password string
	fromStdin      bool
}

// complete reads or asks for what the flags left out.
func (l registryLogin) complete(ctx context.Context) (registryLogin, error) {
	if l.password != "" {
		slog.Warn("other users of this host can see --password; prefer --password-stdin")
	}
	switch {
	case l.user != "" && l.password != "":
		return l, nil
	case l.user != "" && l.fromStdin:
		return wait.OrAbandon(ctx, l.readPassword)
	case l.fromStdin || !isTerminal(os.Stdin):
		return l, fault.Invalid.Errorf("without a terminal to ask on, give --username and --password-stdin")
	}
	saved, err := term.MakeRaw(int(os.Stdin.Fd()))
	if err != nil {
		return l, err
	}
	defer func() { _ = term.Restore(int(os.Stdin.Fd()), saved) }()
	return wait.OrAbandon(ctx, l.ask)
}

func (l registryLogin) readPassword() (registryLogin, error) {
	data, err := io.ReadAll(io.LimitReader(os.Stdin, maxPassword+1))
	if len(data) > maxPassword {
		return l, fault.Invalid.Errorf("the password is longer than %d KiB", maxPassword>>10)
	}
	l.password = strings.TrimRight(string(plaintext.Decode(data)), "\r\n")
	return l, err
}

func (l registryLogin) ask() (_ registryLogin, err error) {
	terminal := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{os.Stdin, os.Stderr}, "Username: ")
	if l.user == "" {
		l.user, err = terminal.ReadLine()
	}
	if l.password == "" && err == nil {
		l.password, err = terminal.ReadPassword("Password: ")
	}
	if errors.Is(err, io.EOF) { // Ctrl-C or Ctrl-D
		fmt.Fprint(os.Stderr, "\r\n")
		err = errors.New("no login was given")
	}
	return l, err
}
