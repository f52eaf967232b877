package cli

import (
	"bytes"
	"context"
	"io"
	"os"
	"slices"
	"strings"
	"unicode"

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
// No error shows a line, as it may be part of a secret.
func readEnvFile(file io.Reader) ([]string, error) {
	const severalLines = "pass a value of several lines with -e"
	text, err := readText(file, guest.MaxCommand)
	if err != nil {
		return nil, err
	}
	var entries []string
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		before, value, assigns := strings.Cut(line, "=")
		name := variableName(before)
		switch {
		case name == "" && !assigns, strings.HasPrefix(name, "#"):
		case !guest.IsVariable(name):
			return nil, fault.Invalid.Errorf("line %d is not NAME=VALUE, with letters, digits and _ in NAME; %s", i+1, severalLines)
		case !assigns:
			entries = append(entries, name)
		case continues(value, lines[i+1:]):
			return nil, fault.Invalid.Errorf("the value on line %d goes on in the next line; %s", i+1, severalLines)
		case strings.HasSuffix(before, name):
			entries = append(entries, name+"="+value)
		default: // NAME = VALUE
			entries = append(entries, name+"="+strings.TrimLeftFunc(value, unicode.IsSpace))
		}
	}
	return entries, nil
}

// variableName drops the spaces around a name, and a shell's export before it.
func variableName(text string) string {
	if words := strings.Fields(text); len(words) == 2 && words[0] == "export" {
		return words[1]
	}
	return strings.TrimSpace(text)
}

// continues reports whether a shell would take the following lines for more of a value.
// A quote that no later line closes is an ordinary character, as in a password.
func continues(value string, following []string) bool {
	if strings.HasSuffix(value, `\`) && len(following) > 0 {
		next := strings.TrimSpace(following[0])
		if guest.IsVariable(next) || strings.HasSuffix(value, ` \`) && next != "" {
			return true
		}
	}
	value = strings.TrimSpace(value)
	for _, quote := range []string{`"`, "'", "`"} {
		if strings.HasPrefix(value, quote) && countQuotes(value, quote) == 1 {
			return slices.ContainsFunc(following, func(line string) bool { return countQuotes(line, quote)%2 == 1 })
		}
	}
	return false
}

// countQuotes leaves out the double quotes that a backslash escapes.
func countQuotes(line, quote string) int {
	if quote == `"` {
		line = strings.ReplaceAll(line, `\\`, "")
		line = strings.ReplaceAll(line, `\"`, "")
	}
	return strings.Count(line, quote)
}
