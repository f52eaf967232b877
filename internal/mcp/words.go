package mcp

import (
	"cocoon-macos/internal/cmdline"
	"cocoon-macos/internal/vocab"
)

// fields are the engine's fields that a tool has, by the tool's name for each.
var fields = map[vocab.Field]string{
	vocab.Tag:  "tag",
	"sudo":     "sudo",
	"repeat":   "repeat",
	"hold":     "duration",
	"drag_to":  "coordinate",
	"via":      "path",
	"scroll":   "scroll_amount",
	"scroll_x": "scroll_amount",
	"partial":  "partial",
	"index":    "index",
}

// tools are the verbs that a tool does.
var tools = map[vocab.Verb]string{
	vocab.Start:         "vm_start",
	vocab.Remove:        "vm_remove",
	vocab.Snapshot:      "vm_snapshot",
	vocab.ListSnapshots: "vm_list",
	vocab.Exec:          "exec",
	vocab.Shell:         "exec",
	vocab.Copy:          "write_file",
	vocab.Key:           "computer",
}

// words spell a message for the agent. What no tool can do is marked as the operator's, so that the agent does not look for it.
type words struct{}

func (words) Argument(a vocab.Argument) string {
	name, known := fields[a.Field]
	if !known {
		return "the operator's setting " + a.String()
	}
	if a.Value == "" {
		return "`" + name + "`"
	}
	return "`" + name + "` " + a.Value
}

func (w words) Call(c vocab.Call) string {
	tool, known := tools[c.Verb]
	if !known {
		return "the operator's command " + cmdline.Words{}.Call(c)
	}
	if _, known := fields[c.Argument.Field]; known {
		return tool + " and " + w.Argument(c.Argument)
	}
	return tool
}
