package build

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/plaintext"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/vocab"
)

// MaxFile is the limit on a Dockerfile and on a .dockerignore.
const MaxFile = size.MiB

// File is a Dockerfile.
type File struct {
	Name    string // as messages show it
	Content []byte
	// Ignore is the content of the Dockerfile's own ignore file. If it is nil, the context's .dockerignore counts.
	Ignore []byte
}

// recipe is a Dockerfile whose instructions and flags are all supported.
type recipe struct {
	name         string
	escape       rune
	globals      []instruction // the ARGs before FROM
	from         instruction
	instructions []instruction // those after FROM
}

// instruction is one instruction of a Dockerfile, with its variables not yet expanded.
type instruction struct {
	line     int
	text     string   // as it was written, on one line
	heredocs []string // each with its last line
	operation
}

// operation is what an instruction says.
type operation interface {
	// evaluate applies the instruction to the scope. It returns what is to be done in the guest, or nil.
	evaluate(*scope) (action, error)
}

// unsupported are the other instructions of Docker, each with its remedy.
var unsupported = map[string]string{
	"ADD":         "use COPY for files, and RUN for a URL or an archive",
	"CMD":         "a VM boots its system, and is given its command when it runs",
	"ENTRYPOINT":  "a VM boots its system, and is given its command when it runs",
	"EXPOSE":      "an image brings no ports, so publish them when its VM runs",
	"HEALTHCHECK": "remove it",
	"MAINTAINER":  "use LABEL",
	"ONBUILD":     "put the instruction in the Dockerfile that builds on this image",
	"STOPSIGNAL":  "remove it",
	"VOLUME":      "an image brings no mounts, so give them when its VM runs",
}

func parseRecipe(file File) (*recipe, error) {
	r := &recipe{name: file.Name}
	text, err := decodeText(file.Name, file.Content)
	if err != nil {
		return nil, err
	}
	parsed, err := parser.Parse(strings.NewReader(text))
	if located, ok := errors.AsType[*parser.LocationError](err); ok {
		return nil, r.errorAt(max(1, located.Locations[0][0].Start.Line), fault.Invalid.Errorf("%v", err))
	}
	if err != nil {
		return nil, fault.Invalid.Errorf("%s: %v", file.Name, err)
	}
	r.escape = parsed.EscapeToken
	for _, node := range parsed.AST.Children {
		if err := r.add(node); err != nil {
			return nil, r.errorAt(node.StartLine, fault.Invalid.Errorf("%w", err))
		}
	}
	if r.from.operation == nil {
		return nil, fault.Invalid.Errorf("%s has no FROM; begin it with FROM and an image", file.Name)
	}
	return r, nil
}

// decodeText returns a user's file as UTF-8 with line feeds.
func decodeText(name string, content []byte) (string, error) {
	text := plaintext.Lines(content)
	if strings.ContainsRune(text, 0) {
		return "", fault.Invalid.Errorf("%s holds NUL bytes; save it as UTF-8 text", name)
	}
	return text, nil
}

func (r *recipe) add(node *parser.Node) error {
	in := instruction{line: node.StartLine, text: strings.TrimSpace(node.Original)}
	for _, heredoc := range node.Heredocs {
		in.heredocs = append(in.heredocs, heredoc.Content+heredoc.Name)
	}
	if !utf8.ValidString(in.fullText()) {
		return errors.New("this instruction is not UTF-8; save the file as UTF-8 text")
	}
	var err error
	if in.operation, err = parseOperation(node); err != nil {
		return err
	}
	_, isFrom := in.operation.(from)
	_, isArg := in.operation.(arg)
	switch hasFrom := r.from.operation != nil; {
	case isFrom && hasFrom:
		return errors.New("a second FROM is not supported; build each stage as an image of its own")
	case isFrom:
		r.from = in
	case hasFrom:
		r.instructions = append(r.instructions, in)
	case isArg:
		r.globals = append(r.globals, in)
	default:
		return errors.New("only ARG can come before FROM")
	}
	return nil
}

func parseOperation(node *parser.Node) (operation, error) {
	keyword := strings.ToUpper(node.Value)
	parse, known := parsers[keyword]
	switch {
	case unsupported[keyword] != "":
		return nil, fmt.Errorf("%s is not supported; %s", keyword, unsupported[keyword])
	case !known:
		return nil, fmt.Errorf("there is no instruction %+.40q", node.Value)
	case node.Next == nil:
		return nil, fmt.Errorf("%s needs an argument", keyword)
	case len(node.Flags) > 0 && keyword != "RUN" && keyword != "COPY":
		return nil, unsupportedFlag(keyword, node.Flags[0])
	}
	return parse(node)
}

var parsers = map[string]func(*parser.Node) (operation, error){
	"ARG": parseArg, "COPY": parseCopy, "ENV": parseEnv, "FROM": parseFrom, "LABEL": parseLabel,
	"RUN": parseRun, "SHELL": parseShell, "USER": parseUser, "WORKDIR": parseWorkdir,
}

func unsupportedFlag(keyword, flag string) error {
	name, _, _ := strings.Cut(flag, "=")
	return fmt.Errorf("%s %.40s is not supported", keyword, name)
}

// arguments returns the words that follow an instruction's keyword and flags.
func arguments(node *parser.Node) (words []string) {
	for next := node.Next; next != nil; next = next.Next {
		words = append(words, next.Value)
	}
	return words
}

func isJSON(node *parser.Node) bool { return node.Attributes["json"] }

// fullText returns the instruction with its heredocs.
func (in instruction) fullText() string {
	return strings.Join(append([]string{in.text}, in.heredocs...), "\n")
}

// place names a line as editors and compilers do.
func (r *recipe) place(line int) string { return fmt.Sprintf("%s:%d", r.name, line) }

func (r *recipe) errorAt(line int, err error) error {
	return vocab.Errorf("%s: %w", r.place(line), err)
}
