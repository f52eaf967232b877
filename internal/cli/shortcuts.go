package cli

import (
	"strings"

	"github.com/spf13/cobra"
)

// ShortcutAnnotation holds the full name of the command that a top-level one is short for, such as "vm run".
const ShortcutAnnotation = "shortcut"

// shortcuts are the daily commands, under the names that Docker has for them.
func (a *app) shortcuts() []*cobra.Command {
	return []*cobra.Command{
		shortcut("run", "vm", a.runCommand()),
		shortcut("ps", "vm", a.listCommand()),
		shortcut("exec", "vm", a.execCommand()),
		shortcut("cp", "vm", a.cpCommand()),
		shortcut("pull", "image", a.imagePullCommand()),
		shortcut("push", "image", a.imagePushCommand()),
		shortcut("images", "image", a.imageListCommand()),
		shortcut("build", "image", a.imageBuildCommand()),
	}
}

// shortcut renames a group's command for the top level.
func shortcut(name, group string, cmd *cobra.Command) *cobra.Command {
	if cmd.Annotations == nil {
		cmd.Annotations = map[string]string{}
	}
	fullName := group + " " + cmd.Name()
	cmd.Annotations[ShortcutAnnotation] = fullName
	cmd.Use = name + strings.TrimPrefix(cmd.Use, cmd.Name())
	cmd.Aliases = nil
	cmd.Short += " (" + fullName + ")"
	return cmd
}
