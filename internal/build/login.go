package build

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/wait"
)

// readLogin returns the loginVariables of the disk as it is now. They are cached beside the steps.
func (b *builder) readLogin(ctx context.Context, asRoot bool) (map[string]string, error) {
	key := b.position.key("login", userInput(asRoot))
	if known, isKnown := b.logins[key]; isKnown {
		return known, nil
	}
	result, cached, err := b.findCached(key)
	if err != nil {
		return nil, err
	}
	if !cached {
		vm, err := b.machine(ctx)
		if err != nil {
			return nil, err
		}
		result.Layers = b.position.layers
		if result.Login, err = askLogin(ctx, vm.Client, asRoot); err != nil {
			return nil, fmt.Errorf("cannot read the variables of the guest's login: %w", err)
		}
		if _, err := b.cache(ctx, key, result); err != nil {
			return nil, err
		}
	}
	b.logins[key] = result.Login
	return result.Login, nil
}

func askLogin(ctx context.Context, client *guest.Client, asRoot bool) (map[string]string, error) {
	const timeout = 10 * time.Minute
	script := `printf '%s\0' "$` + strings.Join(loginVariables, `" "$`) + `"`
	var printed boundedBuffer
	command := asUser(asRoot, guest.Command{Args: []string{"/bin/sh", "-c", script}, Stdout: &printed})
	err := wait.Within(ctx, timeout, "its shell did not answer", func(ctx context.Context) error {
		_, err := client.Exec(ctx, command) // the output tells whether it worked
		return err
	})
	if err != nil {
		return nil, err
	}
	values := strings.Split(string(printed.data), "\x00")
	if len(values) != len(loginVariables)+1 {
		return nil, fmt.Errorf("its shell printed %.80q", printed.data)
	}
	login := map[string]string{}
	for i, name := range loginVariables {
		login[name] = values[i]
	}
	return login, nil
}

// boundedBuffer holds what a guest prints, which could be endless.
type boundedBuffer struct{ data []byte }

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if int64(len(b.data)+len(p)) > guest.MaxCommand {
		return 0, errors.New("its shell prints too much")
	}
	b.data = append(b.data, p...)
	return len(p), nil
}
