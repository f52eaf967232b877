package cli

import (
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func groups(cmd *cobra.Command) (all []*cobra.Command) {
	if !cmd.HasSubCommands() {
		return nil
	}
	for _, child := range cmd.Commands() {
		all = append(all, groups(child)...)
	}
	return append(all, cmd)
}

// typosOf returns a word, its beginnings, and the word with each letter dropped, doubled or replaced.
func typosOf(word string) []string {
	typos := []string{word, strings.ToUpper(word)}
	for i := range len(word) {
		typos = append(typos, word[:i], word[:i]+word[i+1:], word[:i+1]+word[i:], word[:i]+"x"+word[i+1:])
	}
	return typos
}

func TestNoHintSuggestsAVerbThatDestroys(t *testing.T) {
	destroys := regexp.MustCompile(`\b(rm|remove|delete|prune|gc|restore|stop|restart|unmount|logout|cleanup)\b`)
	typos := strings.Fields("ps rmi top kill del port")
	for _, verb := range verbs(Root()) {
		for _, name := range append(verb.Aliases, verb.Name()) {
			typos = append(typos, typosOf(name)...)
		}
		// A new verb that says it destroys must join the list.
		if regexp.MustCompile(`^(Remove|Delete|Discard|End)\b`).MatchString(verb.Short) && !slices.Contains(destructive, verb.Name()) {
			t.Errorf("%s is not listed as destructive", verb.CommandPath())
		}
	}
	for _, group := range groups(Root()) {
		hints := 0
		for _, typo := range typos {
			hint := hintFor(group, typo)
			if destroys.MatchString(hint) {
				t.Errorf("`%s %s` gets the hint: %s", group.CommandPath(), typo, hint)
			}
			if hint != "" {
				hints++
			}
		}
		if hints == 0 {
			t.Errorf("%s gives no hint at all", group.CommandPath())
		}
	}
}

func TestHintsLeadToWhatWasMeant(t *testing.T) {
	for line, want := range map[string]string{
		"vm starrt mac": `there is no command "starrt" (did you mean "start"?)`,
		"image pul":     `there is no command "pul" (did you mean "pull"?)`,
		"logs -f mac":   `there is no command "logs" (did you mean "vm logs"?)`,
		"inspect mac":   `there is no command "inspect" (did you mean "image inspect" or "vm inspect"?)`,
		"rm mac":        `there is no command "rm" (look under "image" or "vm")`,
		"vm xy":         `there is no command "xy"`,
		"vm --nonsense": `unknown flag: --nonsense`,
	} {
		root := Root()
		root.SetOut(io.Discard)
		root.SetArgs(strings.Fields(line))
		if err := root.Execute(); err == nil || err.Error() != want {
			t.Errorf("%s gave %v, want %s", line, err, want)
		}
	}
}

func TestAShortcutIsItsCommand(t *testing.T) {
	for name, fullName := range map[string]string{
		"run": "vm run", "ps": "vm list", "exec": "vm exec", "cp": "vm cp",
		"pull": "image pull", "push": "image push", "images": "image list", "build": "image build",
	} {
		short, _, _ := Root().Find([]string{name})
		full, _, _ := Root().Find(strings.Fields(fullName))
		if short.Name() != name || short.Flags().FlagUsages() != full.Flags().FlagUsages() || exitsAsGuest(short) != exitsAsGuest(full) {
			t.Errorf("%s is not %s", name, fullName)
		}
	}
}
