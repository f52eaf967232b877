package build

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/vm/spec"
)

// This file has the instructions that change the scope. Only WORKDIR also needs the guest.

// from is FROM IMAGE.
type from struct{ image string }

func parseFrom(node *parser.Node) (operation, error) {
	words := arguments(node)
	named := len(words) == 3 && strings.EqualFold(words[1], "AS")
	if len(words) != 1 && !named {
		return nil, errors.New("write FROM and one image")
	}
	return from{words[0]}, nil
}

func (from) evaluate(*scope) (action, error) { return nil, nil }

// arg is ARG NAME[=DEFAULT]...
type arg struct{ words []string }

func parseArg(node *parser.Node) (operation, error) {
	words := arguments(node)
	for _, word := range words {
		if name, _, _ := strings.Cut(word, "="); !guest.IsVariable(name) {
			return nil, fmt.Errorf("%.80q is not a valid name; write ARG NAME or ARG NAME=DEFAULT, with letters, digits and _ in NAME", name)
		}
	}
	return arg{words}, nil
}

func (a arg) evaluate(s *scope) (action, error) {
	for _, word := range a.words {
		name, preset, hasPreset := strings.Cut(word, "=")
		given, isGiven := s.given[name]
		global, isGlobal := s.globals[name]
		switch {
		case isGiven:
			s.args[name] = given
		case hasPreset:
			value, err := s.expand(preset)
			if err != nil {
				return nil, err
			}
			s.args[name] = value
		case isGlobal:
			s.args[name] = global
		}
		s.declared[name] = true
	}
	return nil, nil
}

// pairs is ENV or LABEL.
type pairs struct {
	setting spec.Setting
	pairs   []pair
}

type pair struct{ key, value string }

func parseEnv(node *parser.Node) (operation, error)   { return parsePairs(spec.DefaultEnv, node) }
func parseLabel(node *parser.Node) (operation, error) { return parsePairs(spec.Labels, node) }

func parsePairs(setting spec.Setting, node *parser.Node) (operation, error) {
	parsed := pairs{setting: setting}
	const wordsInPair = 3 // the key, the value, and the = or nothing that stood between them
	for words := range slices.Chunk(arguments(node), wordsInPair) {
		key, value, separator := words[0], words[1], words[2]
		if separator == "" && strings.HasPrefix(value, "= ") { // Docker would make the = a part of the value
			return nil, fmt.Errorf("write %.80s=VALUE, with no spaces around the =", key)
		}
		parsed.pairs = append(parsed.pairs, pair{key, value})
	}
	return parsed, nil
}

// evaluate expands every value before it sets any, as Docker does.
func (p pairs) evaluate(s *scope) (action, error) {
	var texts []string
	for _, pair := range p.pairs {
		key, err := s.expand(pair.key)
		if err != nil {
			return nil, err
		}
		value, err := s.expand(pair.value)
		if err != nil {
			return nil, err
		}
		texts = append(texts, key+"="+value)
	}
	return nil, s.set(p.setting, texts...)
}

// user is USER NAME.
type user struct{ name string }

func parseUser(node *parser.Node) (operation, error) { return user{node.Next.Value}, nil }

func (u user) evaluate(s *scope) (action, error) {
	name, err := s.expand(u.name)
	if err != nil {
		return nil, err
	}
	switch name {
	case s.spec.Secrets.User:
		s.asRoot = false
	case "root", "0", "root:wheel", "root:root", "0:0":
		s.asRoot = true
	default:
		return nil, fault.Invalid.Errorf("USER %.80q is not supported, only root and the login user %q; as root, RUN can use sudo -u", name, s.spec.Secrets.User)
	}
	return nil, nil
}

// shellChoice is SHELL ["PROGRAM", "ARGUMENT"...].
type shellChoice struct{ args []string }

func parseShell(node *parser.Node) (operation, error) {
	if !isJSON(node) {
		return nil, errors.New(`SHELL takes a JSON list, as in SHELL ["/bin/zsh", "-c"]`)
	}
	return shellChoice{arguments(node)}, nil
}

func (c shellChoice) evaluate(s *scope) (action, error) {
	s.shell = c.args
	return nil, nil
}

// workdir is WORKDIR FOLDER.
type workdir struct{ folder string }

func parseWorkdir(node *parser.Node) (operation, error) { return workdir{node.Next.Value}, nil }

func (w workdir) evaluate(s *scope) (action, error) {
	folder, err := s.expand(w.folder)
	if err != nil {
		return nil, err
	}
	if folder == "" {
		return nil, fault.Invalid.Errorf("WORKDIR names no folder")
	}
	folder = s.guestPath(folder)
	return makeFolder{folder, s.asRoot}, s.set(spec.DefaultWorkdir, folder)
}

// makeFolder is the action of WORKDIR.
type makeFolder struct {
	folder string
	asRoot bool
}

func (a makeFolder) inputs(context.Context) ([]string, error) {
	return []string{"WORKDIR", a.folder, userInput(a.asRoot)}, nil
}

func (a makeFolder) perform(ctx context.Context, vm *machine) error {
	return explainReadOnly(vm.Client.CopyingAsRoot(a.asRoot).MakeFolder(ctx, a.folder), a.folder, a.asRoot)
}

func explainReadOnly(err error, folder string, asRoot bool) error {
	switch {
	case !errors.Is(err, guest.ErrReadOnly):
		return err
	case asRoot:
		return fmt.Errorf("not even root can write to %s; macOS keeps / and /usr read-only, so choose a folder under /opt, /usr/local or /Users", folder)
	}
	return fmt.Errorf("the login user cannot write to %s; choose a folder under ~, or put USER root before this line", folder)
}
