package spec

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/size"
)

// The limits of a VM's defaults for commands. They leave most of guest.MaxCommand to the command.
const (
	maxDefaultEnv = 128 * size.KiB
	maxWorkdir    = 1024 // PATH_MAX on macOS
)

// Variables are environment variables, by name. In a Change, an empty value removes its variable.
type Variables map[string]string

func variables() valueType[Variables] {
	return valueType[Variables]{form: Map, parse: parseVariables, format: func(all Variables) []string { return joinPairs(all) }}
}

func parseVariables(texts []string) (Variables, error) {
	all := Variables{}
	for _, text := range texts {
		name, value, hasValue := strings.Cut(text, "=")
		switch {
		case !hasValue:
			return nil, fault.Invalid.Errorf("%.80q has no value; write NAME=VALUE, or NAME= to remove a variable", text)
		case !guest.IsVariable(name):
			return nil, fault.Invalid.Errorf("%.80q is not a valid name; use letters, digits and _", name)
		case strings.ContainsRune(value, 0):
			return nil, fault.Invalid.Errorf("the value of %s holds a NUL byte", name)
		}
		all[name] = value
	}
	return all, nil
}

func mergeVariables(old, given Variables) Variables {
	return Variables(mergeLabels(LabelSet(old), LabelSet(given)))
}

func checkVariables(all Variables) error {
	if int64(len(strings.Join(joinPairs(all), " "))) > maxDefaultEnv {
		return fault.Invalid.Errorf("a VM's default variables are at most %s together", size.Format(maxDefaultEnv))
	}
	return nil
}

func checkWorkdir(path string) error {
	if len(path) > maxWorkdir || strings.ContainsRune(path, 0) {
		return fault.Invalid.Errorf("a working folder is a path of at most %d bytes, with no NUL", maxWorkdir)
	}
	return nil
}

// WithCommandDefaults gives a command a VM's variables and working folder, where it has none of its own.
func WithCommandDefaults(command guest.Command, env Variables, workdir string) guest.Command {
	missing := maps.Clone(env)
	for _, variable := range command.Env {
		name, _, _ := strings.Cut(variable, "=")
		delete(missing, name)
	}
	command.Env = slices.Concat(joinPairs(missing), command.Env)
	command.Dir = cmp.Or(command.Dir, workdir)
	return command
}
