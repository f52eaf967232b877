package cli

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"cocoon-macos/internal/progress"
)

func TestNoNameSteersTheTerminal(t *testing.T) {
	const steering = "\x1b\a\b\r\x7f\u009b\u202e\u2066\u2028"
	const name = "café" + steering + "\x9b\n\tend"
	for what, show := range map[string]func(*app){
		"a result": func(a *app) { _ = a.done(name, nil) },
		"an error": func(a *app) { a.stderr.fail(t.Context(), errors.New(name)) },
		"a warning": func(a *app) {
			_ = a.stderr.Handle(t.Context(), slog.NewRecord(time.Time{}, slog.LevelWarn, name, 0))
		},
		"progress": func(a *app) { a.stderr.report(progress.Update{Label: name, Done: 1, Total: 1}) },
		"a table": func(a *app) {
			_ = printList(a, formatTable, []string{name}, "NAME", func(cell string) []string { return []string{cell} })
		},
	} {
		var out strings.Builder
		show(&app{stdout: &out, stderr: &messages{out: &out, transfers: map[string]*transfer{}}})
		line := strings.TrimSuffix(strings.TrimPrefix(out.String(), "NAME\n"), "\n")
		if strings.ContainsAny(line, steering+"\n\t") || !utf8.ValidString(line) || !strings.Contains(line, "café") || !strings.Contains(line, "end") {
			t.Errorf("%s was shown as %q", what, out.String())
		}
	}
}
