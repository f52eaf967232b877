package cli

import (
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"cocoon-macos/internal/engine/filter"
)

// isCompleting reports whether a shell is asking for completions.
func isCompleting(args []string) bool {
	return len(args) > 0 && (args[0] == cobra.ShellCompRequestCmd || args[0] == cobra.ShellCompNoDescRequestCmd)
}

// completeFlag gives a flag its completion, unless it has one.
func completeFlag(cmd *cobra.Command, name string, complete cobra.CompletionFunc) {
	_ = cmd.RegisterFlagCompletionFunc(name, complete)
}

// addFlagCompletions completes the values of every flag at and below cmd, by what its help calls the value.
func (a *app) addFlagCompletions(cmd *cobra.Command) {
	add := func(flag *pflag.Flag) {
		if complete := a.completionOf(flag); complete != nil {
			completeFlag(cmd, flag.Name, complete)
		}
	}
	cmd.Flags().VisitAll(add)
	cmd.PersistentFlags().VisitAll(add)
	for _, child := range cmd.Commands() {
		a.addFlagCompletions(child)
	}
}

// completionOf returns nil for a switch, and where the shell is to offer files.
func (a *app) completionOf(flag *pflag.Flag) cobra.CompletionFunc {
	value, _ := pflag.UnquoteUsage(flag)
	switch {
	case flag.NoOptDefVal != "", slices.Contains([]string{"FILE", "PATH"}, value), strings.Contains(value, "HOST") && flag.Name != "publish":
		return nil
	case value == "DIR" && flag.Name != "workdir": // that one is the guest's
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	case value == "VM":
		return a.completeVMs(many)
	case value == "IMAGE", value == "REF":
		return a.completeImages(many)
	case value == "TAG":
		return a.completeSnapshots
	case value == "MEDIA":
		return completeWords([]string{"macos:13", "macos:14", "macos:15", "macos:26", "none"}, cobra.ShellCompDirectiveDefault)
	case flag.Name == "ssh-port":
		return completeWords([]string{"auto"}, cobra.ShellCompDirectiveNoFileComp)
	case strings.Contains(value, "|"):
		return completeWords(literalChoices(value), cobra.ShellCompDirectiveNoFileComp)
	}
	return cobra.NoFileCompletions
}

// literalChoices reads a|b|c=VALUE|VALUE, and leaves out the capitals, which stand for the user's own text.
func literalChoices(value string) (choices []string) {
	for choice := range strings.SplitSeq(value, "|") {
		if choice = strings.TrimRightFunc(choice, unicode.IsUpper); choice != "" {
			choices = append(choices, choice)
		}
	}
	return choices
}

// completeWords offers those words that begin as typed. If none does, otherwise says what the shell offers.
func completeWords(words []string, otherwise cobra.ShellCompDirective) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		offered := beginningWith(typed, words)
		switch {
		case len(offered) == 0:
			return nil, otherwise
		case len(offered) == 1 && strings.HasSuffix(offered[0], "="): // a value follows
			return offered, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
		}
		return offered, cobra.ShellCompDirectiveNoFileComp
	}
}

// completeFilter offers the keys, and then a key's values.
func completeFilter[T any](keys filter.Keys[T]) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		var conditions []string
		if key, _, hasKey := strings.Cut(typed, "="); hasKey {
			for _, value := range keys.Values(key) {
				conditions = append(conditions, key+"="+value)
			}
		} else {
			for _, key := range keys.Names() {
				conditions = append(conditions, key+"=")
			}
		}
		return completeWords(conditions, cobra.ShellCompDirectiveNoFileComp)(cmd, args, typed)
	}
}

// completeSnapshots offers the tags of the VM that is the first argument.
func (a *app) completeSnapshots(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	e, err := a.open()
	if err != nil || len(args) == 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	vm, _ := e.Inspect(cmd.Context(), args[0])
	return beginningWith(typed, vm.Snapshots), cobra.ShellCompDirectiveNoFileComp
}
