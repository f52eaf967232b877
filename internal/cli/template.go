package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"
	"text/template/parse"

	// This is text/template without calls of methods. Those would keep the linker from dropping any unused method,
	// which adds over 4 MB to the binary, and makes every supervisor larger.
	template "github.com/DataDog/datadog-agent/pkg/template/text"
	"github.com/spf13/cobra"

	"cocoon-macos/internal/fault"
)

// formatOrTemplate is the value of a --format that also takes a Go template.
type formatOrTemplate struct {
	format   format
	template *itemTemplate // nil unless one was given
	offered  []format
}

// addTemplateFlag adds --format. It takes the usual format, JSON, or a template.
func addTemplateFlag(cmd *cobra.Command, shorthand string, usual format) *formatOrTemplate {
	f := &formatOrTemplate{format: usual, offered: slices.Compact([]format{usual, formatJSON})}
	cmd.Flags().VarP(f, "format", shorthand, "how to print; a TEMPLATE is Go's, as for Docker")
	return f
}

func (f *formatOrTemplate) String() string { return string(f.format) }

func (f *formatOrTemplate) Type() string { return f.choices("|") + "|TEMPLATE" }

func (f *formatOrTemplate) choices(separator string) string {
	var names []string
	for _, name := range f.offered {
		names = append(names, string(name))
	}
	return strings.Join(names, separator)
}

func (f *formatOrTemplate) Set(text string) (err error) {
	f.template = nil
	if name := format(strings.ToLower(strings.TrimSpace(text))); slices.Contains(f.offered, name) {
		f.format = name
		return nil
	}
	if !strings.Contains(text, "{{") {
		return fmt.Errorf("it must be %s, or a template such as '{{json .}}'", f.choices(" or "))
	}
	f.template, err = parseTemplate(text)
	return err
}

// itemTemplate prints a line for each item. As a table, it has a header and aligns the text between its tabs.
type itemTemplate struct {
	line    *template.Template
	isTable bool
}

func parseTemplate(text string) (*itemTemplate, error) {
	text, isTable := strings.CutPrefix(text, string(formatTable))
	if isTable {
		text = strings.TrimLeft(text, " ")
	}
	line, err := template.New("format").Option("missingkey=zero").Funcs(templateFunctions()).Parse(translate(text))
	if err != nil {
		return nil, errors.New(strings.TrimPrefix(err.Error(), "template: "))
	}
	return &itemTemplate{line: line, isTable: isTable}, nil
}

// translate turns a template as Docker takes it into Go's. Between actions, \t and \n become a tab and a line end.
func translate(text string) string {
	return regexp.MustCompile(`(?s)\{\{.*?\}\}|\\[tn]`).ReplaceAllStringFunc(text, func(found string) string {
		switch found {
		case `\t`:
			return "\t"
		case `\n`:
			return "\n"
		}
		return translateLabels(found)
	})
}

// translateLabels turns Docker's method in `.Label "team"` into a look-up.
func translateLabels(action string) string {
	return regexp.MustCompile(`(\$?)\.Label\s+(["\x60$])`).ReplaceAllString(action, "index $1.Labels $2")
}

// templateFunctions are Docker's.
func templateFunctions() template.FuncMap {
	return template.FuncMap{
		"json":  jsonLine[any],
		"join":  strings.Join,
		"split": strings.Split,
		"lower": func(value any) string { return strings.ToLower(fmt.Sprint(value)) },
		"upper": func(value any) string { return strings.ToUpper(fmt.Sprint(value)) },
		"truncate": func(value any, length uint16) string {
			return fmt.Sprintf("%.*s", length, fmt.Sprint(value))
		},
		"pad": func(value any, before, after uint8) string {
			return strings.Repeat(" ", int(before)) + fmt.Sprint(value) + strings.Repeat(" ", int(after))
		},
	}
}

// jsonLine returns JSON on one line, without a line end.
func jsonLine[T any](value T) (string, error) {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return strings.TrimSuffix(text.String(), "\n"), err
}

// printTemplate prints nothing unless the template fits every item.
func printTemplate[T, V any](a *app, t *itemTemplate, items []T, view func(T) V) error {
	text, err := render(t, items, view)
	if err != nil {
		return err
	}
	return a.printText(text)
}

func render[T, V any](t *itemTemplate, items []T, view func(T) V) (string, error) {
	var lines bytes.Buffer
	if t.isTable {
		lines.WriteString(t.header() + "\n")
	}
	for _, item := range items {
		if err := t.line.Execute(&lines, view(item)); err != nil {
			return "", explainTemplateError(err, reflect.TypeFor[V]())
		}
		lines.WriteByte('\n')
	}
	if !t.isTable {
		return lines.String(), nil
	}
	var aligned strings.Builder
	table := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	_, _ = lines.WriteTo(table) // a Builder cannot fail
	_ = table.Flush()
	return aligned.String(), nil
}

func explainTemplateError(err error, view reflect.Type) error {
	_, cause, _ := strings.Cut(err.Error(), `executing "format" `)
	cause = strings.Replace(cause, " in type "+view.String(), "", 1)
	var names []string
	for _, field := range reflect.VisibleFields(view) {
		if field.IsExported() && !field.Anonymous {
			names = append(names, field.Name)
		}
	}
	slices.Sort(names)
	return fault.Invalid.Errorf("--format fails %s; the fields are .%s", cause, strings.Join(names, " ."))
}

// header is the template's text, with a title in place of each action.
func (t *itemTemplate) header() string {
	var header strings.Builder
	for _, node := range t.line.Root.Nodes {
		switch node := node.(type) {
		case *parse.TextNode:
			header.Write(node.Text)
		case *parse.ActionNode:
			header.WriteString(columnTitle(node.Pipe))
		case *parse.IfNode:
			header.WriteString(columnTitle(node.Pipe))
		case *parse.RangeNode:
			header.WriteString(columnTitle(node.Pipe))
		case *parse.WithNode:
			header.WriteString(columnTitle(node.Pipe))
		}
	}
	return header.String()
}

// columnTitle names the first field or label that a pipeline reads: SSH PORT for .SSHPort, and TEAM for .Label "team".
func columnTitle(pipeline *parse.PipeNode) string {
	found := regexp.MustCompile(`\.Labels "([^"]+)"|(?:\.(\w+))+`).FindStringSubmatch(withoutLeadingText(pipeline))
	if found == nil {
		return ""
	}
	wordBoundary := regexp.MustCompile(`([a-z])([A-Z])|([A-Z])([A-Z][a-z]{2})`)
	return strings.ToUpper(found[1] + wordBoundary.ReplaceAllString(found[2], "$1$3 $2$4"))
}

// withoutLeadingText returns a pipeline's first command from its first field on, since a text such as "%.1f" may look like one.
func withoutLeadingText(pipeline *parse.PipeNode) string {
	var words []string
	for _, argument := range pipeline.Cmds[0].Args {
		if len(words) > 0 || argument.Type() != parse.NodeString {
			words = append(words, argument.String())
		}
		if argument.Type() == parse.NodeIdentifier {
			words = nil
		}
	}
	return strings.Join(words, " ")
}
