package build

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/vm/spec"
)

// loginVariables are those that an instruction can read from the guest's login shell, as in ENV PATH=/opt/bin:$PATH.
var loginVariables = []string{"HOME", "LOGNAME", "PATH", "SHELL", "USER"}

// proxyVariables reach RUN as build arguments with no ARG, and are in no cache key, as in Docker.
var proxyVariables = []string{"ALL_PROXY", "FTP_PROXY", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"}

func isProxyVariable(name string) bool { return slices.Contains(proxyVariables, strings.ToUpper(name)) }

// scope is what the instructions so far have said, and what the next one may read.
type scope struct {
	spec   spec.Spec         // has the variables, the working folder and the labels
	args   map[string]string // those that are declared and have a value
	asRoot bool
	shell  []string

	escape   rune
	given    map[string]string // the caller's build arguments
	globals  map[string]string // the ARGs before FROM
	declared map[string]bool   // every ARG so far
	secrets  map[string]string
	context  *source

	// login returns the loginVariables of the guest as it is now. It is nil before FROM.
	login func(asRoot bool) (map[string]string, error)
	// unset is told of each variable that is used and has no value. It may be nil.
	unset func(name string)
}

func newScope(r *recipe, request Request) *scope {
	return &scope{
		args:   map[string]string{"TARGETARCH": "amd64", "TARGETOS": "darwin", "TARGETPLATFORM": "darwin/amd64"},
		shell:  []string{"/bin/sh", "-c"},
		escape: r.escape, given: request.Args, declared: map[string]bool{}, secrets: request.Secrets,
	}
}

// afterFrom returns the scope of the first instruction after FROM. The ARGs so far are seen only if declared again.
func (s *scope) afterFrom(base spec.Spec, context *source) *scope {
	next := *s
	next.spec = base
	next.globals = s.args
	next.args = map[string]string{}
	next.declared = map[string]bool{}
	next.context = context
	return &next
}

// variables gives the lexer the values in a scope.
type variables struct {
	*scope
	err error // why the guest's could not be had
}

func (v *variables) Get(name string) (string, bool) {
	if value, set := v.spec.DefaultEnv[name]; set {
		return value, true
	}
	if value, set := v.args[name]; set {
		return value, true
	}
	if v.login == nil || v.err != nil || !slices.Contains(loginVariables, name) {
		return "", false
	}
	var login map[string]string
	login, v.err = v.login(v.asRoot)
	value, set := login[name]
	return value, set
}

// Keys is not used by the lexer.
func (*variables) Keys() []string { return nil }

// expand replaces the variables in a word, and removes its quotes.
func (s *scope) expand(word string) (string, error) { return s.process(shell.NewLex(s.escape), word) }

// expandHeredoc is expand for a text in which quotes are ordinary characters.
func (s *scope) expandHeredoc(text string) (string, error) {
	lexer := shell.NewLex('\\')
	lexer.SkipProcessQuotes = true
	return s.process(lexer, text)
}

func (s *scope) process(lexer *shell.Lex, text string) (string, error) {
	values := &variables{scope: s}
	expanded, unset, err := lexer.ProcessWord(text, values)
	switch {
	case values.err != nil:
		return "", values.err
	case err != nil:
		return "", fault.Invalid.Errorf("%.300v", err)
	}
	for _, name := range slices.Sorted(maps.Keys(unset)) {
		hasNoDefault := strings.Contains(text, "$"+name) || strings.Contains(text, "${"+name+"}")
		if s.unset != nil && hasNoDefault && !s.declared[name] {
			s.unset(name)
		}
	}
	return expanded, nil
}

// set changes one of the image's settings, which checks the texts as it would a user's flags.
func (s *scope) set(setting spec.Setting, texts ...string) error {
	var change spec.Change
	if err := setting.Parse(&change, texts...); err != nil {
		return err
	}
	changed, err := change.Apply(s.spec)
	if err != nil {
		return err
	}
	s.spec = changed
	return nil
}

// environment returns what RUN gets, as sorted NAME=VALUE. ENV wins over ARG.
func (s *scope) environment() []string {
	all := maps.Clone(s.args)
	maps.Copy(all, s.spec.DefaultEnv)
	return assignments(all)
}

// proxies returns the proxy variables that the caller gave, and that no instruction names.
func (s *scope) proxies() []string {
	all := maps.Clone(s.given)
	maps.DeleteFunc(all, func(name, _ string) bool {
		return !isProxyVariable(name) || s.declared[name] || s.spec.DefaultEnv[name] != ""
	})
	return assignments(all)
}

func assignments(all map[string]string) (list []string) {
	for _, name := range slices.Sorted(maps.Keys(all)) {
		list = append(list, name+"="+all[name])
	}
	return list
}

// guestPath makes a path absolute or relative to the home folder, where it was relative to the working folder.
func (s *scope) guestPath(name string) string {
	if path.IsAbs(name) || name == "~" || strings.HasPrefix(name, "~/") {
		return path.Clean(name)
	}
	return path.Join(s.spec.DefaultWorkdir, name)
}

// asUser returns the command as the login user or root runs it.
// Root gets its own home folder: the sudo of macOS keeps the user's, where root's files would be in the way.
func asUser(asRoot bool, command guest.Command) guest.Command {
	command.Sudo = asRoot
	setsHome := slices.ContainsFunc(command.Env, func(variable string) bool { return strings.HasPrefix(variable, "HOME=") })
	if asRoot && !setsHome {
		command.Args = append([]string{"/bin/sh", "-c", `HOME=~root; export HOME; exec "$@"`, "sh"}, command.Args...)
	}
	return command
}
