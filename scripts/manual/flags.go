package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"cocoon-macos/internal/cli"
	"cocoon-macos/internal/cmdline"
	"cocoon-macos/internal/vm/spec"
)

const (
	// groupAnnotation names the heading under which --help lists a flag.
	groupAnnotation = "group"
	// otherGroup holds the flags that have no such heading.
	otherGroup = "Other"
)

// visibleCommands returns the commands beneath parent that do something and are not hidden.
func visibleCommands(parent *cobra.Command) []*cobra.Command {
	var commands []*cobra.Command
	for _, cmd := range parent.Commands() {
		switch {
		case !cmd.IsAvailableCommand():
		case cmd.HasAvailableSubCommands():
			commands = append(commands, visibleCommands(cmd)...)
		default:
			commands = append(commands, cmd)
		}
	}
	return commands
}

// commandName returns what a user types after the program's name, such as "vm run".
func commandName(cmd *cobra.Command) string {
	return strings.TrimPrefix(cmd.CommandPath(), cmd.Root().Name()+" ")
}

// takesSettings tells a command such as `vm set` from one whose --ssh-user is for one call only.
func takesSettings(cmd *cobra.Command) bool {
	lacks := func(setting spec.Setting) bool { return cmd.Flags().Lookup(settingFlagName(setting)) == nil }
	return !slices.ContainsFunc(spec.Changeable(), lacks)
}

func settingFlagName(setting spec.Setting) string { return cmdline.Flag(setting.Describe().Name) }

// ownFlags returns a command's visible flags, apart from the settings, which have their own list.
func ownFlags(cmd *cobra.Command) []*pflag.Flag {
	isSetting := map[string]bool{}
	if takesSettings(cmd) {
		for _, setting := range spec.Settings() {
			isSetting[settingFlagName(setting)] = true
		}
	}
	var flags []*pflag.Flag
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden && !isSetting[flag.Name] {
			flags = append(flags, flag)
		}
	})
	return flags
}

// flagSyntax returns a flag as it is typed, such as "-n, --name NAME".
func flagSyntax(flag *pflag.Flag) string {
	syntax := "--" + flag.Name
	if flag.Shorthand != "" {
		syntax = "-" + flag.Shorthand + ", " + syntax
	}
	value, _ := pflag.UnquoteUsage(flag)
	return joinParts(" ", syntax, value)
}

func flagMeaning(flag *pflag.Flag) string {
	_, usage := pflag.UnquoteUsage(flag)
	if !slices.Contains([]string{"", "0", "0s", "false", "[]"}, flag.DefValue) {
		usage += " (default " + flag.DefValue + ")"
	}
	return prose(usage)
}

func flagGroup(flag *pflag.Flag) string {
	if groups := flag.Annotations[groupAnnotation]; len(groups) > 0 {
		return groups[0]
	}
	return otherGroup
}

// renderCommands lists each command with the names of its flags.
func renderCommands() (string, error) {
	t := newTable("Command", "Does", "Flags")
	for _, cmd := range visibleCommands(cli.Root()) {
		_, arguments, _ := strings.Cut(cmd.Use, " ")
		usage := code(joinParts(" ", commandName(cmd), arguments))
		if len(cmd.Aliases) > 0 {
			usage += " (or " + codeList(cmd.Aliases) + ")"
		}
		if fullName, isShortcut := cmd.Annotations[cli.ShortcutAnnotation]; isShortcut {
			t.row(code(commandName(cmd)), "Short for "+code(fullName), "")
			continue
		}
		var names []string
		for _, flag := range ownFlags(cmd) {
			names = append(names, "--"+flag.Name)
		}
		flags := codeList(names)
		if takesSettings(cmd) {
			flags = joinParts(", ", settingsLink, flags)
		}
		t.row(usage, prose(cmd.Short), flags)
	}
	return t.String(), nil
}

// flagEntry is one row in the list of flags. Commands whose flag reads the same share a row.
type flagEntry struct{ name, syntax, meaning string }

// renderFlags gives each group of flags a table.
func renderFlags() (string, error) {
	commandsOf := map[flagEntry][]string{}
	groups := map[string][]flagEntry{}
	for _, cmd := range visibleCommands(cli.Root()) {
		if _, isShortcut := cmd.Annotations[cli.ShortcutAnnotation]; isShortcut {
			continue
		}
		for _, flag := range ownFlags(cmd) {
			entry := flagEntry{flag.Name, flagSyntax(flag), flagMeaning(flag)}
			if commandsOf[entry] == nil {
				group := flagGroup(flag)
				groups[group] = append(groups[group], entry)
			}
			commandsOf[entry] = append(commandsOf[entry], commandName(cmd))
		}
	}
	headings := without(slices.Sorted(maps.Keys(groups)), []string{otherGroup})
	headings = append(headings, otherGroup)
	var parts []string
	for _, group := range headings {
		entries := groups[group]
		slices.SortStableFunc(entries, func(a, b flagEntry) int { return cmp.Compare(a.name, b.name) })
		t := newTable("Flag", "Meaning", "Commands")
		for _, entry := range entries {
			t.row(code(entry.syntax), entry.meaning, codeList(commandsOf[entry]))
		}
		parts = append(parts, fmt.Sprintf("### %s\n\n%s", group, t.String()))
	}
	return strings.Join(parts, "\n"), nil
}
