package cli

import (
	"bytes"
	"context"
	"io"
	"os"
	"strings"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/userfile"
)

// environment gathers a command's variables as Docker does: later entries win,
// and a bare name takes the host's value, if it has one.
func environment(ctx context.Context, files, flags []string) ([]string, error) {
	var entries []string
	for _, name := range files {
		content, err := userfile.Read(ctx, name, guest.MaxCommand)
		if err != nil {
			return nil, fault.Invalid.Errorf("--env-file: %w", err)
		}
		more, err := readEnvFile(bytes.NewReader(content))
		if err != nil {
			return nil, fault.Invalid.Errorf("--env-file %s: %w", name, err)
		}
		entries = append(entries, more...)
	}
	var variables []string
	for _, entry := range append(entries, flags...) {
		if strings.Contains(entry, "=") {
			variables = append(variables, entry)
		} else if value, set := os.LookupEnv(entry); set {
			variables = append(variables, entry+"="+value)
		}
	}
	return variables, nil
}

// readEnvFile reads lines of NAME=VALUE or NAME. A value is taken as it is, quotes and all.
func readEnvFile(file io.Reader) ([]string, error) {
	text, err := readText(file, guest.MaxCommand)
	if err != nil {
		return nil, err
	}
	var entries []string
	for i, line := range strings.Split(text, "\n") {
		name, value, assigns := strings.Cut(line, "=")
		name = strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(name), "export "))
		switch {
		case name == "" && !assigns, strings.HasPrefix(name, "#"):
		case !guest.IsVariable(name): // the line is not shown, as it may be part of a secret
			return nil, fault.Invalid.Errorf("line %d is not NAME=VALUE, with letters, digits and _ in NAME; pass a value of several lines with -e", i+1)
		case assigns:
			entries = append(entries, name+"="+value)
		default:
			entries = append(entries, name)
		}
	}
	return entries, nil
}
