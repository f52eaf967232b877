package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/spf13/cobra"
)

// format is the value of -o.
type format string

const (
	formatTable format = "table"
	formatJSON  format = "json"
	formatText  format = "text"
)

func (f *format) String() string { return string(*f) }
func (*format) Type() string     { return "table|json" }

func (f *format) Set(text string) error {
	*f = format(strings.ToLower(text))
	if *f != formatTable && *f != formatJSON {
		return errors.New("it must be table or json")
	}
	return nil
}

func addFormatFlag(cmd *cobra.Command) *format {
	f := new(formatTable)
	cmd.Flags().VarP(f, "format", "o", "how to print")
	return f
}

// println prints one line of a result. It may hold a name that anyone chose, which must not steer the terminal.
func (a *app) println(line string) {
	a.stderr.clear()
	fmt.Fprintln(a.stdout, printable(line))
}

// printFile prints the text of a file for another program. A pipe gets it exactly, and a terminal gets it line by line.
func (a *app) printFile(text string) {
	if file, ok := a.stdout.(*os.File); !ok || !isTerminal(file) {
		fmt.Fprint(a.stdout, text)
		return
	}
	for line := range strings.Lines(text) {
		a.println(strings.TrimSuffix(line, "\n"))
	}
}

// printText prints lines that may hold tabs. A pipe gets them exactly, and a terminal nothing that could steer it.
func (a *app) printText(text string) error {
	a.stderr.clear()
	if file, ok := a.stdout.(*os.File); ok && isTerminal(file) {
		text = printableLines(text)
	}
	_, err := io.WriteString(a.stdout, text)
	return err
}

// done prints a verb's result unless it failed.
func (a *app) done(result string, err error) error {
	if err == nil {
		a.println(result)
	}
	return err
}

func printJSON[T any](a *app, value T) error {
	a.stderr.clear()
	encoder := json.NewEncoder(a.stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// printList prints items as JSON, or as a table under the words of header, with "-" for an empty cell.
func printList[T any](a *app, f format, items []T, header string, row func(T) []string) error {
	if f == formatJSON {
		return printJSON(a, append([]T{}, items...))
	}
	a.stderr.clear()
	table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, strings.ReplaceAll(header, " ", "\t"))
	for _, item := range items {
		cells := row(item)
		for i, cell := range cells {
			cells[i] = cmp.Or(printable(cell), "-")
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

// timeCell is one word, so that a script can split a row at spaces.
func timeCell(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format("2006-01-02T15:04:05")
}

// printable puts a space for each character that could move the cursor, begin an escape code or reorder a line.
// Bytes that are not UTF-8 become U+FFFD, since some terminals take those for control codes too.
func printable(text string) string { return strings.Map(printableRune, text) }

// printableLines is printable that keeps tabs and line ends.
func printableLines(text string) string {
	return strings.Map(func(r rune) rune {
		if r == '\t' || r == '\n' {
			return r
		}
		return printableRune(r)
	}, text)
}

func printableRune(r rune) rune {
	if unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
		return ' '
	}
	return r
}
