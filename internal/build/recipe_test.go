package build

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/vm/spec"
)

// folderOf makes a context. A content that begins with -> makes a link.
func folderOf(t testing.TB, files map[string]string) *Context {
	t.Helper()
	folder := t.TempDir()
	for name, content := range files {
		path := filepath.Join(folder, name)
		err := os.MkdirAll(filepath.Dir(path), 0o755)
		if target, isLink := strings.CutPrefix(content, "->"); err == nil && isLink {
			err = os.Symlink(target, path)
		} else if err == nil {
			err = os.WriteFile(path, []byte(content), 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	c, err := OpenContext(folder)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

// evaluateAll returns the scope at a Dockerfile's end, and its actions.
func evaluateAll(dockerfile string, request Request) (*scope, []action, error) {
	request.File = File{Name: "Dockerfile", Content: []byte(dockerfile)}
	r, err := parseRecipe(request.File)
	if err != nil {
		return nil, nil, err
	}
	files, err := newSource(request.Context, request.File)
	if err != nil {
		return nil, nil, err
	}
	s := newScope(r, request)
	for _, in := range r.globals {
		if _, err := in.evaluate(s); err != nil {
			return nil, nil, r.errorAt(in.line, err)
		}
	}
	s = s.afterFrom(spec.Default(), files)
	s.login = func(bool) (map[string]string, error) { return map[string]string{"PATH": "/login/bin"}, nil }
	var actions []action
	for _, in := range r.instructions {
		a, err := in.evaluate(s)
		if err != nil {
			return nil, nil, r.errorAt(in.line, err)
		}
		if a != nil {
			actions = append(actions, a)
		}
	}
	return s, actions, nil
}

func TestWhatIsNotSupportedIsRefusedByLine(t *testing.T) {
	files := folderOf(t, map[string]string{"a": "", "two/X": "", "two/x": ""})
	for line, words := range map[string]string{
		"ADD a /a":                          "ADD is not supported; use COPY",
		"cmd true":                          "CMD is not supported",
		"ONBUILD RUN true":                  "ONBUILD is not supported",
		"CLICK OK":                          `no instruction "CLICK"`,
		"FROM other":                        "second FROM",
		"RUN":                               "needs an argument",
		"RUN []":                            "needs an argument",
		`RUN [""]`:                          "no command",
		"RUN <<EOF\nnever ends":             "unterminated heredoc",
		"RUN --network=none true":           "RUN --network is not supported",
		"RUN --mount=type=cache true":       "no mount but",
		"RUN --mount=type=secret,id=a true": "cannot be a file",
		"RUN --mount=type=secret,id=a,env=A,target=/a true": "cannot be a file",
		"RUN --mount=type=secret,id=a,env=A true":           `the secret "a" was not given`,
		"COPY --from=other a b":                             "COPY --from is not supported",
		"COPY --chown=me a b":                               "current USER",
		"COPY --chmod=u+x a b":                              "octal mode",
		"COPY a":                                            "a source and then a destination",
		"COPY ../a b":                                       "not a path inside the context",
		"COPY two /two":                                     "cannot tell",
		"ENV --flag A=1":                                    "ENV --flag is not supported",
		"ENV A":                                             "two arguments",
		"ENV A = 1":                                         "no spaces",
		"ENV a.b=1":                                         "not a valid name",
		"ENV A=${B:?is-needed}":                             "is-needed",
		"ENV A=caf\xe9":                                     "not UTF-8",
		"ARG a-b":                                           "not a valid name",
		`LABEL "a b"=c`:                                     "not a valid key",
		"USER nobody":                                       "only root and the login user",
		"SHELL /bin/zsh -c":                                 "JSON list",
		"WORKDIR $UNSET":                                    "no folder",
	} {
		_, _, err := evaluateAll("FROM base\n\n# a comment\n"+line+"\n", Request{Context: files})
		if fault.KindOf(err) != fault.Invalid || !strings.HasPrefix(err.Error(), "Dockerfile:4: ") || !strings.Contains(err.Error(), words) {
			t.Errorf("%q gave %v, want line 4 and %q", line, err, words)
		}
	}
	for dockerfile, words := range map[string]string{
		"": "no instructions", "ARG A\n": "has no FROM", "RUN true\nFROM base\n": "only ARG",
		"FROM --platform=linux/arm64 base\n": "--platform is not supported", "F\x00R\x00": "NUL",
	} {
		if _, _, err := evaluateAll(dockerfile, Request{Context: files}); fault.KindOf(err) != fault.Invalid || !strings.Contains(err.Error(), words) {
			t.Errorf("%q gave %v, want %q", dockerfile, err, words)
		}
	}
}

func TestVariablesFollowDockersRules(t *testing.T) {
	const dockerfile = `ARG GLOBAL=g HIDDEN=h
FROM base AS named
ARG GLOBAL GIVEN=default PRESET=p$GLOBAL NONE BOTH=arg TARGETOS
ENV PATH=/opt/bin:$PATH BOTH=env OLD=1
ENV OLD=2 SEEN=$OLD QUOTED='$OLD' FALLBACK=${HIDDEN:-unset} \
    PATH=/first:$PATH
ENV LEGACY two words
WORKDIR /opt
WORKDIR app/../$GLOBAL
RUN true
`
	s, actions, err := evaluateAll(dockerfile, Request{Context: folderOf(t, nil), Args: map[string]string{"GIVEN": "flag", "https_proxy": "proxy", "UNDECLARED": "x"}})
	if err != nil {
		t.Fatal(err)
	}
	command := actions[2].(runCommand).command()
	want := []string{
		"BOTH=env", "FALLBACK=unset", "GIVEN=flag", "GLOBAL=g", "LEGACY=two words", "OLD=2", "PATH=/first:/opt/bin:/login/bin",
		"PRESET=pg", "QUOTED=$OLD", "SEEN=1", "TARGETOS=darwin", "https_proxy=proxy",
	}
	if !slices.Equal(command.Env, want) || command.Dir != "/opt/g" {
		t.Errorf("RUN gets %q in %s, want %q", command.Env, command.Dir, want)
	}
	if _, kept := s.spec.DefaultEnv["GIVEN"]; kept {
		t.Errorf("the image keeps an ARG: %v", s.spec.DefaultEnv)
	}
}

func TestTheFormsOfRun(t *testing.T) {
	for text, want := range map[string][]string{
		"RUN a \\\n  # a comment\n  && b":      {"/bin/sh", "-c", "a   && b"},
		`RUN ["a", "$B c"]`:                    {"a", "$B c"},
		"RUN <<-EOF\n\ta\n\t$b\n\tEOF":         {"/bin/sh", "-c", "a\n$b\n"},
		"RUN cat <<A <<'B' >f\n1\nA\n2\nB":     {"/bin/sh", "-c", "cat <<A <<'B' >f\n1\nA\n2\nB"},
		"SHELL [\"/bin/zsh\", \"-ec\"]\nRUN a": {"/bin/zsh", "-ec", "a"},
	} {
		_, actions, err := evaluateAll("FROM base\n"+text, Request{Context: folderOf(t, nil)})
		if err != nil {
			t.Fatal(err)
		}
		if got := actions[0].(runCommand).command().Args; !slices.Equal(got, want) {
			t.Errorf("%q runs %q, want %q", text, got, want)
		}
	}
}

// inputsOf returns all that the cache keys of a build are made from.
func inputsOf(t *testing.T, dockerfile string, request Request, files map[string]string) string {
	t.Helper()
	request.Context = folderOf(t, files)
	_, actions, err := evaluateAll(dockerfile, request)
	if err != nil {
		t.Fatal(err)
	}
	var all []string
	for _, a := range actions {
		inputs, err := a.inputs(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, inputs...)
	}
	return quoteAll(all)
}

func TestAKeyHasAllThatAResultDependsOnAndNoSecret(t *testing.T) {
	const dockerfile = "FROM base\nARG A=1\nENV B=1\nLABEL c=1\nCOPY src to\nRUN --mount=type=secret,id=s,env=S,required=false true\n"
	files := map[string]string{"src/a": "1", "src/link": "->a", "other": "1"}
	secrets := map[string]string{"s": "hunter2"}
	usual := inputsOf(t, dockerfile, Request{Secrets: secrets}, files)
	edited := func(old, text string) string {
		return inputsOf(t, strings.Replace(dockerfile, old, text, 1), Request{Secrets: secrets}, files)
	}
	withFiles := func(files map[string]string) string { return inputsOf(t, dockerfile, Request{Secrets: secrets}, files) }
	for what, inputs := range map[string]string{
		"an ARG": edited("A=1", "A=2"), "an ENV": edited("B=1", "B=2"), "the command": edited("true", "false"),
		"the user": edited("LABEL c=1", "USER root"), "the shell": edited("LABEL c=1", `SHELL ["zsh", "-c"]`),
		"a mode": edited("COPY", "COPY --chmod=600"), "the destination": edited(" to", " elsewhere"),
		"a file's content":   withFiles(map[string]string{"src/a": "2", "src/link": "->a"}),
		"a file's name":      withFiles(map[string]string{"src/b": "1", "src/link": "->a"}),
		"a link's target":    withFiles(map[string]string{"src/a": "1", "src/link": "->b"}),
		"a secret's absence": inputsOf(t, dockerfile, Request{}, files),
	} {
		if inputs == usual {
			t.Errorf("%s is in no key", what)
		}
	}
	for what, inputs := range map[string]string{
		"a label":          edited("c=1", "c=2"),
		"another file":     withFiles(map[string]string{"src/a": "1", "src/link": "->a", "other": "2"}),
		"a secret's value": inputsOf(t, dockerfile, Request{Secrets: map[string]string{"s": "other"}}, files),
		"a proxy":          inputsOf(t, dockerfile, Request{Secrets: secrets, Args: map[string]string{"HTTP_PROXY": "p"}}, files),
	} {
		if inputs != usual {
			t.Errorf("%s changes a key", what)
		}
	}
}

func TestFilesAsWindowsSavesThemMeanTheSame(t *testing.T) {
	const dockerfile = "# escape=\\\nFROM base\nENV A=é \\\n B=2\nCOPY . to\nRUN <<EOF\necho\nEOF\n"
	const ignore = "secret\n.dockerignore\n"
	want := inputsOf(t, dockerfile, Request{}, map[string]string{"kept": ""})
	for name, save := range map[string]func(string) string{
		"BOM":  func(text string) string { return "\ufeff" + text },
		"CRLF": func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") },
		"UTF-16": func(text string) string {
			encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
			return encoded
		},
	} {
		if got := inputsOf(t, save(dockerfile), Request{}, map[string]string{"kept": "", "secret": "", IgnoreFile: save(ignore)}); got != want {
			t.Errorf("with %s the steps are %s, want %s", name, got, want)
		}
	}
}

func FuzzRecipe(f *testing.F) {
	f.Add("ARG A\nFROM $A\nENV B=${A:-x} C 1\nCOPY --chmod=7 <<A * b/\nx\nA\nRUN --mount=type=secret,id=a,env=A,required=0 <<-B\n#!\nB\nUSER 0\nWORKDIR ~")
	files := folderOf(f, map[string]string{"a": "1"})
	f.Fuzz(func(t *testing.T, dockerfile string) {
		_, actions, err := evaluateAll(dockerfile, Request{Context: files})
		if kind := fault.KindOf(err); kind == fault.Failed {
			t.Errorf("the error %v blames no input", err)
		}
		for _, a := range actions {
			if _, err := a.inputs(context.Background()); err != nil {
				t.Error(err)
			}
		}
	})
}
