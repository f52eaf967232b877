package cli

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

// verbs returns the commands under cmd that a user can run.
func verbs(cmd *cobra.Command) (all []*cobra.Command) {
	if !cmd.HasSubCommands() && !cmd.Hidden {
		return []*cobra.Command{cmd}
	}
	for _, child := range cmd.Commands() {
		all = append(all, verbs(child)...)
	}
	return all
}

// shellWord matches an argument, which may be in single quotes.
var shellWord = regexp.MustCompile(`'[^']*'|\S+`)

func TestEveryVerbHasExamplesThatParse(t *testing.T) {
	for _, verb := range verbs(Root()) {
		if verb.Example == "" {
			t.Errorf("%s has no example", verb.CommandPath())
		}
		for line := range strings.Lines(verb.Example) {
			words := shellWord.FindAllString(line, -1)[1:]
			if redirection := slices.IndexFunc(words, func(word string) bool { return word == "<" || word == ">>" }); redirection >= 0 {
				words = words[:redirection]
			}
			cmd, rest, err := Root().Find(words)
			if err != nil || cmd.CommandPath() != verb.CommandPath() {
				t.Fatalf("%q is no example of %s (%v)", line, verb.CommandPath(), err)
			}
			cmd.Flags().SetInterspersed(true) // exec parses in two steps
			if err := cmd.ParseFlags(rest); err != nil {
				t.Errorf("%q: %v", line, err)
			}
			if err := cmd.ValidateArgs(cmd.Flags().Args()); err != nil {
				t.Errorf("%q: %v", line, err)
			}
		}
	}
}

func TestHelpGroupsFlagsAndCommands(t *testing.T) {
	for line, inOrder := range map[string][]string{
		"vm run":   {"Examples:", "General flags:", "--name", "--state-dir", "Hardware flags:", "--cpus", "Network flags:", "--publish", "Job flags:", "--rm"},
		"vm":       {"Make and change:", "create", "Inside the guest:", "exec"},
		"image rm": {"Aliases:", "Examples:", "Flags:", "--help"},
	} {
		var out strings.Builder
		root := Root()
		root.SetOut(&out)
		root.SetArgs(strings.Fields(line + " --help"))
		if err := root.Execute(); err != nil {
			t.Fatal(err)
		}
		rest := out.String()
		for _, words := range inOrder {
			var found bool
			if _, rest, found = strings.Cut(rest, words); !found {
				t.Fatalf("the help of %s lacks %q at its place:\n%s", line, words, &out)
			}
		}
	}
}
