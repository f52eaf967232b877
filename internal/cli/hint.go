package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// destructive are the commands that end a guest's work or discard something. A mistyped command is never taken for one of them.
var destructive = []string{"rm", "prune", "gc", "restore", "stop", "restart", "unmount", "logout", "cleanup"}

// errNoCommand is the error for a word that is none of a group's commands.
func errNoCommand(group *cobra.Command, word string) error {
	if hint := hintFor(group, word); hint != "" {
		return fmt.Errorf("there is no command %q (%s)", word, hint)
	}
	return fmt.Errorf("there is no command %q", word)
}

func hintFor(group *cobra.Command, word string) string {
	word = strings.ToLower(word)
	var fullNames, groups []string
	for _, child := range group.Commands() {
		if meant := childNamed(child, word); meant != nil {
			fullNames = append(fullNames, child.Name()+" "+meant.Name())
			groups = append(groups, child.Name())
		}
	}
	switch {
	case len(fullNames) == 0:
	case slices.Contains(destructive, strings.Fields(fullNames[0])[1]):
		return "look under " + quotedChoice(groups)
	default:
		return "did you mean " + quotedChoice(fullNames) + "?"
	}
	if near := nearestCommand(group, word); near != "" {
		return fmt.Sprintf("did you mean %q?", near)
	}
	return ""
}

func childNamed(group *cobra.Command, word string) *cobra.Command {
	for _, child := range group.Commands() {
		if child.IsAvailableCommand() && (child.Name() == word || child.HasAlias(word)) {
			return child
		}
	}
	return nil
}

// nearestCommand returns the harmless command that word begins, or differs least from. It may be "".
func nearestCommand(group *cobra.Command, word string) string {
	const farthest = 2
	// Any two short words are near each other, so at least half of the word must be right.
	for distance := range min(farthest, (len(word)-1)/2) + 1 {
		group.SuggestionsMinimumDistance = distance
		for _, name := range group.SuggestionsFor(word) {
			if !slices.Contains(destructive, name) {
				return name
			}
		}
	}
	return ""
}

func quotedChoice(words []string) string { return `"` + strings.Join(words, `" or "`) + `"` }

// explainFlagError puts a mistyped command before its flags, which its group cannot know.
func explainFlagError(cmd *cobra.Command, err error) error {
	if words := cmd.Flags().Args(); cmd.HasSubCommands() && len(words) > 0 {
		return errNoCommand(cmd, words[0])
	}
	return err
}
