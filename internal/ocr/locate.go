package ocr

import (
	"context"
	"image"
	"slices"
	"strings"

	"cocoon-macos/internal/fault"
)

// The confidence that Tesseract must have in a word that is to be clicked. No dictionary corrects a number, so that needs more.
const (
	minWordConfidence   = 65
	minNumberConfidence = 80
)

// secondLooks are the other shapes in which a match is read. A misreading, such as 151 for 15.1, rarely survives them.
var secondLooks = []zoom{{ascent: 24, stretch: 1.25}, {ascent: 36, stretch: 1}}

// Locate returns the one place in a picture that a query names.
// It never guesses: if in doubt, it returns an error that says what was seen.
func Locate(ctx context.Context, picture *image.RGBA, q Query) (Match, error) {
	if err := q.Check(); err != nil {
		return Match{}, err
	}
	screen, err := Read(ctx, picture)
	if err != nil {
		return Match{}, err
	}
	match, err := screen.pickClear(q)
	if err != nil {
		return Match{}, err
	}
	if err := confirm(ctx, match, q); err != nil {
		return Match{}, err
	}
	return match, nil
}

// pickClear is pick, but refuses a match that is unclear or partly hidden.
func (s Screen) pickClear(q Query) (Match, error) {
	match, err := s.pick(q)
	if err != nil {
		return Match{}, err
	}
	at := match.Box.Center()
	if !match.isClear() {
		return Match{}, fault.NotFound.Errorf("the text at %d,%d may be %q, but is too unclear to be sure", at.X, at.Y, q.Phrase)
	}
	if !q.Partial && slices.ContainsFunc(match.lines(), func(line *Line) bool { return line.strip.isCrowded(s.shapes) }) {
		return Match{}, fault.NotFound.Errorf("the text at %d,%d reads %q, but the pointer or an icon may hide more of its label; move the pointer, or give %s",
			at.X, at.Y, q.Phrase, partialField)
	}
	return match, nil
}

// confirm reads a match again, and fails unless each reading agrees.
func confirm(ctx context.Context, match Match, q Query) error {
	at := match.Box.Center()
	readings, err := readAgain(ctx, match.lines())
	if err != nil {
		return err
	}
	for _, reading := range readings {
		agrees := func(other Match) bool { return at.In(other.Box.Rectangle()) && (other.whole || q.Partial) }
		if !slices.ContainsFunc(reading.Find(q.Phrase), agrees) {
			return fault.NotFound.Errorf("the text at %d,%d may be %q, but it also reads as %s", at.X, at.Y, q.Phrase, quote(reading.Lines[0].Text))
		}
	}
	return nil
}

// readAgain returns a screen of only these lines for each of the second looks.
func readAgain(ctx context.Context, lines []*Line) ([]Screen, error) {
	var strips []strip
	for _, look := range secondLooks {
		for _, line := range lines {
			zoomed := line.strip
			zoomed.zoom = look
			strips = append(strips, zoomed)
		}
	}
	words, err := readStrips(ctx, strips)
	if err != nil {
		return nil, err
	}
	var readings []Screen
	for wordsOfLines := range slices.Chunk(words, len(lines)) {
		var reading Screen
		for _, words := range wordsOfLines {
			reading.Lines = append(reading.Lines, Line{Text: textOf(words), Words: words})
		}
		readings = append(readings, reading)
	}
	return readings, nil
}

func (m Match) isClear() bool {
	return !slices.ContainsFunc(m.tokens, func(t token) bool { return !t.isClear() })
}

func (t token) isClear() bool {
	isNumber := len(t.Text) > 1 && strings.Trim(t.Text, "0123456789.,") == ""
	if !isNumber {
		return t.Confidence >= minWordConfidence
	}
	// Tesseract often overlooks the point of 15.1, and is sure of 151.
	points := strings.Count(t.Text, ".") + strings.Count(t.Text, ",")
	return t.Confidence >= minNumberConfidence && t.line.strip.countPoints(t.Box.Rectangle()) <= points
}

// lines returns the lines that the match's words are in.
func (m Match) lines() []*Line {
	var lines []*Line
	for _, t := range m.tokens {
		lines = append(lines, t.line)
	}
	return slices.Compact(lines)
}
