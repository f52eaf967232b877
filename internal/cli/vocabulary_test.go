package cli

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"cocoon-macos/internal/cmdline"
	"cocoon-macos/internal/vocab"
)

// inspectBelowFronts visits the syntax of every source file below the fronts.
func inspectBelowFronts(t *testing.T, visit func(place token.Position, node ast.Node)) {
	t.Helper()
	files := token.NewFileSet()
	err := filepath.WalkDir("..", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{"cli", "api", "mcp", "node", "runner", "cmdline", "testdata"}, entry.Name()):
			return fs.SkipDir
		case !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for node := range ast.Preorder(file) {
			visit(files.Position(node.Pos()), node)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func stringOf(node ast.Node) (text string, ok bool) {
	literal, ok := node.(*ast.BasicLit)
	if !ok || literal.Kind != token.STRING {
		return "", false
	}
	text, err := strconv.Unquote(literal.Value)
	return text, err == nil
}

func flagNames() (names []string) {
	for _, verb := range verbs(Root()) {
		verb.LocalFlags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
		verb.InheritedFlags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	}
	return names
}

// A lone word such as "--state-dir" is an argument for a helper process. One in a sentence is meant for a reader.
func TestNoMessageBelowTheFrontsNamesAFlagOrACommand(t *testing.T) {
	var commands []string
	for _, verb := range verbs(Root()) {
		commands = append(commands, verb.CommandPath())
		if _, short, _ := strings.Cut(verb.CommandPath(), " "); strings.Contains(short, " ") {
			commands = append(commands, "`"+short)
		}
	}
	flags := slices.DeleteFunc(flagNames(), func(name string) bool { return name == "format" }) // tar in the guest has one too
	named := regexp.MustCompile(`(--(` + strings.Join(flags, "|") + `)|` + strings.Join(commands, "|") + `)\b`)
	inspectBelowFronts(t, func(place token.Position, node ast.Node) {
		text, _ := stringOf(node)
		isProxyCommand := strings.HasPrefix(text, "%s --state-dir %s vm ")
		if name := named.FindString(text); name != "" && strings.Contains(text, " ") && !isProxyCommand {
			t.Errorf("%s names %s; pass a term of package vocab", place, name)
		}
	})
}

func TestEveryTermIsAFlagOrACommand(t *testing.T) {
	flags := flagNames()
	var fields, verbs int
	checkTerm := func(place token.Position, kind, value ast.Expr) {
		text, isString := stringOf(value)
		if selector, ok := kind.(*ast.SelectorExpr); ok {
			kind = selector.Sel
		}
		name, isName := kind.(*ast.Ident)
		switch {
		case !isString || !isName:
		case name.Name == "Field":
			fields++
			if !slices.Contains(flags, cmdline.Flag(vocab.Field(text))) {
				t.Errorf("%s: no command has a flag for the field %q", place, text)
			}
		case name.Name == "Verb":
			verbs++
			line := strings.TrimPrefix(strings.Trim(cmdline.Words{}.Call(vocab.Call{Verb: vocab.Verb(text)}), "`"), "cocoon-macos ")
			if cmd, rest, err := Root().Find(strings.Fields(line)); err != nil || len(rest) > 0 || cmd.HasSubCommands() {
				t.Errorf("%s: the verb %q is spelled %q, which is no command", place, text, line)
			}
		}
	}
	inspectBelowFronts(t, func(place token.Position, node ast.Node) {
		if constant, ok := node.(*ast.ValueSpec); ok && len(constant.Values) == 1 {
			checkTerm(place, constant.Type, constant.Values[0])
		}
		if conversion, ok := node.(*ast.CallExpr); ok && len(conversion.Args) == 1 {
			checkTerm(place, conversion.Fun, conversion.Args[0])
		}
	})
	if fields < 5 || verbs < 20 {
		t.Errorf("only %d fields and %d verbs were found", fields, verbs)
	}
}
