package build

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/job"
	"cocoon-macos/internal/vm/access"
)

// runProgram runs its standard input as a program, which begins with #!.
const runProgram = `file=$(mktemp /tmp/heredoc.XXXXXX) || exit; trap 'rm -f "$file"' EXIT; cat >"$file" && chmod 700 "$file" && "$file"`

// run is RUN. It has one of args, script and program.
type run struct {
	args    []string // of the JSON form
	script  string   // for the shell
	program string   // a heredoc that begins with #!
	secrets []secretMount
}

// secretMount is --mount=type=secret.
type secretMount struct {
	id, variable string
	optional     bool
}

func parseRun(node *parser.Node) (operation, error) {
	var parsed run
	for _, flag := range node.Flags {
		options, isMount := strings.CutPrefix(flag, "--mount=")
		if !isMount {
			return nil, unsupportedFlag("RUN", flag)
		}
		mount, err := parseMount(options)
		if err != nil {
			return nil, err
		}
		parsed.secrets = append(parsed.secrets, mount)
	}
	line := node.Next.Value
	switch {
	case isJSON(node):
		parsed.args = arguments(node)
	case len(node.Heredocs) != 1 || parser.MustParseHeredoc(line) == nil: // the shell reads any heredocs
		parsed.script = line
		for _, heredoc := range node.Heredocs {
			parsed.script += "\n" + heredoc.Content + heredoc.Name
		}
	case strings.HasPrefix(heredocText(node.Heredocs[0]), "#!"):
		parsed.program = heredocText(node.Heredocs[0])
	default:
		parsed.script = heredocText(node.Heredocs[0])
	}
	return parsed, nil
}

func heredocText(heredoc parser.Heredoc) string {
	if heredoc.Chomp {
		return parser.ChompHeredocContent(heredoc.Content)
	}
	return heredoc.Content
}

func parseMount(text string) (secretMount, error) {
	const form = "--mount=type=secret,id=ID,env=NAME"
	errFile := errors.New("a secret cannot be a file, since a deleted file stays in its layer; write " + form)
	options := strings.Split(text, ",")
	if !slices.Contains(options, "type=secret") {
		return secretMount{}, errors.New("RUN supports no mount but " + form)
	}
	var mount secretMount
	for _, option := range options {
		key, value, hasValue := strings.Cut(option, "=")
		switch key {
		case "type":
		case "id":
			mount.id = value
		case "env":
			mount.variable = value
		case "required":
			required, err := strconv.ParseBool(value)
			if hasValue && err != nil {
				return secretMount{}, fmt.Errorf("required must be true or false, not %.40q", value)
			}
			mount.optional = hasValue && !required
		case "target", "dst", "destination", "mode", "uid", "gid":
			return secretMount{}, errFile
		default:
			return secretMount{}, fmt.Errorf("a secret has no option %.40q; write %s", key, form)
		}
	}
	switch {
	case mount.variable == "":
		return secretMount{}, errFile
	case mount.id == "":
		return secretMount{}, errors.New("the secret has no id; write " + form)
	case !guest.IsVariable(mount.variable):
		return secretMount{}, fmt.Errorf("%.80q is not a valid name; use letters, digits and _", mount.variable)
	}
	return mount, nil
}

func (r run) evaluate(s *scope) (action, error) {
	a := runCommand{asRoot: s.asRoot, dir: s.spec.DefaultWorkdir, env: s.environment(), program: r.program, unkeyed: s.proxies()}
	switch {
	case r.args != nil:
		a.args = r.args
	case r.program != "":
		a.args = []string{"/bin/sh", "-c", runProgram}
	default:
		a.args = append(slices.Clone(s.shell), r.script)
	}
	for _, mount := range r.secrets {
		id, err := s.expand(mount.id)
		if err != nil {
			return nil, err
		}
		value, given := s.secrets[id]
		if !given && !mount.optional {
			return nil, fault.Invalid.Errorf("the secret %.80q was not given; give it with %s, or add required=false to its mount", id, SecretField)
		}
		if given {
			a.secrets = append(a.secrets, mount.variable+"="+id)
			a.unkeyed = append(a.unkeyed, mount.variable+"="+value)
		}
	}
	return a, a.command().Check()
}

// runCommand is the action of RUN.
type runCommand struct {
	args    []string
	program string
	env     []string
	dir     string
	asRoot  bool
	secrets []string // NAME=ID
	unkeyed []string // NAME=VALUE of the secrets and the proxies, which must not be among the inputs
}

func (a runCommand) inputs(context.Context) ([]string, error) {
	return []string{"RUN", quoteAll(a.args), a.program, quoteAll(a.env), a.dir, userInput(a.asRoot), quoteAll(a.secrets)}, nil
}

func (a runCommand) command() guest.Command {
	return asUser(a.asRoot, guest.Command{Args: a.args, Env: slices.Concat(a.env, a.unkeyed), Dir: a.dir, Stdin: strings.NewReader(a.program)})
}

func (a runCommand) perform(ctx context.Context, vm *machine) error {
	options := access.ExecOptions{Command: a.command(), Timeout: vm.runTimeout}
	options.Stdout = vm.output
	options.Stderr = vm.output
	bounded, cancel := options.WithTimeout(ctx)
	defer cancel()
	code, err := vm.Client.Exec(bounded, options.Command)
	vm.output.endLine()
	if err == nil && code != 0 {
		err = fmt.Errorf("the command exited with code %d", code)
	}
	if err != nil && ctx.Err() == nil {
		job.ReportRefusals(ctx, vm.store, vm.Started.Name)
	}
	return err
}
