package ocr

import (
	"fmt"
	"strings"
	"testing"

	"cocoon-macos/internal/fault"
)

// screenOf returns a screen with a row for each line. A label's lines are joined by line breaks.
func screenOf(labels ...string) Screen {
	var screen Screen
	for number, label := range labels {
		for text := range strings.SplitSeq(label, "\n") {
			line := Line{Text: text, Label: number + 1}
			for i, word := range strings.Fields(text) {
				line.Words = append(line.Words, Word{Text: word, Box: Box{100 * i, 20 * len(screen.Lines), 80, 10}, Confidence: 95})
			}
			screen.Lines = append(screen.Lines, line)
		}
	}
	return screen
}

func TestPhrasesAsPeopleTypeThem(t *testing.T) {
	for _, c := range []struct {
		shown, phrase string
		want          bool
	}{
		{"Don’t Save", "don't  save ", true},
		{"Save As...", "Save As…", true},
		{"Save As...", "\u00a0\"save as\"\r\n", true},
		{"Name:", "name", true},
		{"Wi-Fi", "Wi‑Fi", true},
		{"Reglages", "Réglages", true},
		{"| Agree", "I Agree", true},
		{"Cont inue", "Continue", true},
		{"version (beta).", "beta", true},
		{"version (15)", "15", true},
		{"wrapped in\ntwo lines", "in two", true},
		{"Saved", "Save", false},
		{"Disagree", "agree", false},
		{"Mail", "Mall", false},
		{"15.1", "151", false},
		{"15.1", "15", false},
		{"15]", "15", false},
		{"1 5", "15", false},
		{"C++", "C", false},
	} {
		if got := len(screenOf(c.shown).Find(c.phrase)) == 1; got != c.want {
			t.Errorf("%q in %q: got %t", c.phrase, c.shown, got)
		}
	}
}

func TestPickNeverGuesses(t *testing.T) {
	screen := screenOf("Changes are lost if you do not\nsave.", "Don't Save", "Save", "Open", "Open", "Not Now", "Allow")
	screen.Lines[len(screen.Lines)-1].partlyRead = true
	for _, c := range []struct {
		query Query
		kind  fault.Kind
		want  string // the pixel, or a part of the error
	}{
		{Query{Phrase: "Save"}, "", "(40,65)"},
		{Query{Phrase: "Don't Save"}, "", "(90,45)"},
		{Query{Phrase: "Open", Index: new(2)}, "", "(40,105)"},
		{Query{Phrase: "Now", Partial: true}, "", "(140,125)"},
		{Query{Phrase: "not save", Partial: true}, "", "(640,5)"},
		{Query{Phrase: "Open"}, fault.Conflict, `2 times: (1) "Open" at 40,85, (2) "Open" at 40,105; pick one with index`},
		{Query{Phrase: "Save", Partial: true}, fault.Conflict, "3 times"},
		{Query{Phrase: "Now"}, fault.NotFound, `only within longer text: (1) "Not Now"`},
		{Query{Phrase: "Now", Index: new(1)}, fault.NotFound, "only within longer text"},
		{Query{Phrase: "Allow"}, fault.NotFound, "only within longer text"},
		{Query{Phrase: "Save", Index: new(2)}, fault.NotFound, `only these: (1) "Save"`},
		{Query{Phrase: "Opem"}, fault.NotFound, `it shows "Open", "Open", `},
	} {
		match, err := screen.pick(c.query)
		got := match.Box.Center().String()
		if err != nil {
			got = err.Error()
		}
		if fault.KindOf(err) != c.kind || !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %q of kind %q, want %q", c.query, got, fault.KindOf(err), c.want)
		}
	}
}

func TestBadQueriesAreRefused(t *testing.T) {
	for _, query := range []Query{{}, {Phrase: " … "}, {Phrase: "続ける"}, {Phrase: strings.Repeat("a", MaxPhrase+1)}, {Phrase: "OK", Index: new(0)}} {
		if err := query.Check(); fault.KindOf(err) != fault.Invalid {
			t.Errorf("%.20q: %v", query.Phrase, err)
		}
	}
}

func TestWhatWasSeenIsBoundedAndQuoted(t *testing.T) {
	var labels []string
	for i := range 1000 {
		labels = append(labels, fmt.Sprint("\x1b[2J", i, strings.Repeat("x", 200)))
	}
	message := screenOf(labels...).Missing("Continue").Error()
	if len(message) > 1200 || strings.Contains(message, "\x1b") || !strings.HasSuffix(message, "and 988 more") {
		t.Errorf("got %q", message)
	}
}
