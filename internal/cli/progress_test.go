package cli

import (
	"strings"
	"testing"

	"cocoon-macos/internal/progress"
)

func TestProgressOffATerminalIsAFewPlainLines(t *testing.T) {
	var out strings.Builder
	m := &messages{out: &out, transfers: map[string]*transfer{}}
	for done := range int64(1025) {
		m.report(progress.Update{Label: "pulling \x1b[2Jx", Done: done, Total: 1024})
	}
	m.report(progress.Update{Label: "pulling \x1b[2Jx", Done: 1024, Total: 1024})
	lines := strings.Split(strings.TrimSpace(out.String()), "\n")
	if len(lines) > 10 || strings.ContainsAny(out.String(), "\r\x1b") || strings.Count(out.String(), "1KiB of 1KiB (100%)") != 1 {
		t.Errorf("got %q", lines)
	}
}

func TestTheBarFitsTheTerminalAndMakesWayForWarnings(t *testing.T) {
	for _, columns := range []int{20, 80, 200} {
		var out strings.Builder
		m := &messages{out: &out, transfers: map[string]*transfer{}, columns: func() int { return columns }}
		m.report(progress.Update{Label: "pulling x", Done: 1, Total: 2})
		m.line("warning: w")
		bar, rest, _ := strings.Cut(out.String(), "\r\x1b[K")
		if len(bar) >= columns || rest != "warning: w\n" || columns >= 80 && !strings.Contains(bar, "[====") {
			t.Errorf("%d columns: %q", columns, out.String())
		}
	}
}
