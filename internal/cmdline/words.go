// Package cmdline spells fields and verbs as the command line does. It belongs to the fronts:
// the API and the node use it too, where the remedy is a command on the host.
package cmdline

import (
	"cmp"
	"strings"
	"sync"

	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vocab"
)

var commands = map[vocab.Verb]string{
	vocab.Start:         "vm start",
	vocab.Stop:          "vm stop",
	vocab.Suspend:       "vm suspend",
	vocab.Remove:        "vm rm",
	vocab.Set:           "vm set",
	vocab.Unmount:       "vm unmount",
	vocab.Exec:          "vm exec",
	vocab.Copy:          "vm cp",
	vocab.Shell:         "vm ssh",
	vocab.Key:           "vm key",
	vocab.Snapshot:      "vm snapshot",
	vocab.ListSnapshots: "vm snapshots",
	vocab.Compact:       "vm compact",
	vocab.Commit:        "vm commit",
	vocab.ListImages:    "cocoon-macos image ls",
	vocab.PullImage:     "cocoon-macos image pull",
	vocab.TagImage:      "cocoon-macos image tag",
	vocab.RemoveImage:   "cocoon-macos image rm",
	vocab.InstallLoader: "cocoon-macos firmware install",
	vocab.Login:         "cocoon-macos login",
	vocab.Logout:        "cocoon-macos logout",
	vocab.Collect:       "cocoon-macos gc",
	vocab.Doctor:        "cocoon-macos doctor",
	vocab.ShowLimits:    "cocoon-macos limit",
	vocab.SetLimits:     "cocoon-macos limit",
}

// itemNames maps the name of each list setting to its singular.
var itemNames = sync.OnceValue(func() map[vocab.Field]string {
	names := map[vocab.Field]string{}
	for _, setting := range spec.Settings() {
		if about := setting.Describe(); about.Item != "" {
			names[about.Name] = about.Item
		}
	}
	return names
})

// Flag returns the name of a field's flag, without its dashes. A flag gives one entry of a list, so it is singular.
func Flag(field vocab.Field) string {
	name := cmp.Or(itemNames()[field], string(field))
	return strings.ReplaceAll(name, "_", "-")
}

// Words are the vocab.Words of the command line.
type Words struct{}

// Argument returns a flag, as in --net user.
func (Words) Argument(a vocab.Argument) string {
	if a.Value == "" {
		return "--" + Flag(a.Field)
	}
	return "--" + Flag(a.Field) + " " + a.Value
}

// Call returns a command, as in `vm stop --force mac`.
func (w Words) Call(c vocab.Call) string {
	line := []string{commands[c.Verb]}
	if c.Argument.Field != "" {
		line = append(line, w.Argument(c.Argument))
	}
	if c.Target != "" {
		line = append(line, c.Target)
	}
	return "`" + strings.Join(line, " ") + "`"
}
