package ocr

import (
	"cmp"
	"fmt"
	"image"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/vocab"
)

// MaxPhrase is the most characters that a phrase may have.
const MaxPhrase = 500

// The options of a Query, as messages name them.
const (
	partialField vocab.Field = "partial"
	indexField   vocab.Field = "index"
)

// Query names one place on the screen by its text.
type Query struct {
	Phrase  string
	Partial bool // the phrase may be some words of a longer label, such as Save in Don't Save
	Index   *int // picks one of several matches, from 1 in reading order; if nil, there must be only one
}

// Check reports what is wrong with the query on any screen.
func (q Query) Check() error {
	switch {
	case utf8.RuneCountInString(q.Phrase) > MaxPhrase:
		return fault.Invalid.Errorf("the phrase is over %d characters; give a few words of it", MaxPhrase)
	case !strings.ContainsFunc(q.Phrase, isLetterOrDigit):
		return fault.Invalid.Errorf("the phrase %q has no letter or digit; give words that the screen shows", q.Phrase)
	case strings.ContainsFunc(q.Phrase, func(r rune) bool { return unicode.IsLetter(r) && !unicode.Is(unicode.Latin, r) }):
		return fault.Invalid.Errorf("the phrase %q is not in the Latin alphabet, and only that can be read", q.Phrase)
	case q.Index != nil && *q.Index < 1:
		return fault.Invalid.Errorf("%s counts the matches from 1, so it cannot be %d", indexField, *q.Index)
	}
	return nil
}

// Match is a place where the screen shows a phrase.
type Match struct {
	Text string `json:"text" jsonschema:"the words as they were read"`
	Box  Box    `json:"box" jsonschema:"where the words are; of a wrapped phrase, those on its first line"`
	Line string `json:"line" jsonschema:"the whole line in which the words begin"`

	whole  bool // the words are all of a label
	tokens []token
}

// Find returns the places that show a phrase as whole words, in reading order.
// Case, accents, quotes, the punctuation around words and the spaces between letters do not count.
func (s Screen) Find(phrase string) []Match {
	var wanted []rune
	for word := range strings.FieldsSeq(phrase) {
		wanted = appendKey(wanted, keyOf(word))
	}
	if len(wanted) == 0 {
		return nil
	}
	var matches []Match
	for _, label := range s.labels() {
		for start := range label {
			if count := wordsThatSpell(label[start:], wanted); count > 0 {
				matches = append(matches, matchOf(label[start:start+count], count == len(label)))
			}
		}
	}
	return matches
}

// wordsThatSpell returns how many of the first tokens spell what is wanted, or 0.
func wordsThatSpell(tokens []token, wanted []rune) int {
	var spelled []rune
	for i, t := range tokens {
		spelled = appendKey(spelled, t.key)
		if len(spelled) > len(wanted) || !slices.EqualFunc(spelled, wanted[:len(spelled)], looksLike) {
			return 0
		}
		if len(spelled) == len(wanted) {
			return i + 1
		}
	}
	return 0
}

// appendKey joins words with no space, since Tesseract loses spaces in small text and adds them in a terminal's.
// Two numbers keep theirs.
func appendKey(text []rune, key string) []rune {
	more := []rune(key)
	if len(text) > 0 && len(more) > 0 && unicode.IsDigit(text[len(text)-1]) && unicode.IsDigit(more[0]) {
		text = append(text, ' ')
	}
	return append(text, more...)
}

// token is a word in its line.
type token struct {
	Word
	key  string
	line *Line
}

// labels returns the words of each label, less those that are only punctuation.
func (s Screen) labels() [][]token {
	var labels [][]token
	for i, line := range s.Lines {
		for len(labels) <= line.Label {
			labels = append(labels, nil)
		}
		for _, word := range line.Words {
			if key := keyOf(word.Text); key != "" {
				labels[line.Label] = append(labels[line.Label], token{word, key, &s.Lines[i]})
			}
		}
	}
	return labels
}

func matchOf(run []token, isAll bool) Match {
	first := run[0].line
	match := Match{Line: first.Text, whole: isAll && !first.partlyRead, tokens: run}
	var box image.Rectangle
	var words []Word
	for _, t := range run {
		words = append(words, t.Word)
		if t.line == first {
			box = box.Union(t.Box.Rectangle())
		}
	}
	match.Text = textOf(words)
	match.Box = boxOf(box)
	return match
}

// keyOf returns what counts of a word. Marks within it stay, since 1.5 is not 15.
func keyOf(word string) string {
	const punctuation = ".,:;!?"
	plain := strings.Map(func(r rune) rune {
		switch {
		case unicode.In(r, unicode.Mn, unicode.Cf), strings.ContainsRune("'‘’`\"“”", r):
			return -1
		case unicode.Is(unicode.Pd, r):
			return '-'
		}
		return r
	}, norm.NFKD.String(word)) // this also spells out ligatures and the ellipsis
	plain = strings.TrimRight(plain, punctuation)
	inner := strings.Trim(plain, "()[]")
	// A lone bracket after a digit is how Tesseract often reads a last 1.
	if last, _ := utf8.DecodeLastRuneInString(inner); unicode.IsDigit(last) && strings.HasPrefix(plain, inner) {
		return plain
	}
	return strings.TrimRight(inner, punctuation)
}

// looksLike compares two characters in any case. In the fonts of macOS, I and l are the same bar.
func looksLike(a, b rune) bool {
	const bars = "Il|"
	return unicode.ToLower(a) == unicode.ToLower(b) || strings.ContainsRune(bars, a) && strings.ContainsRune(bars, b)
}

// pick returns the one match that a query names, or an error that says what was seen.
func (s Screen) pick(q Query) (Match, error) {
	all := s.Find(q.Phrase)
	matches := slices.DeleteFunc(slices.Clone(all), func(m Match) bool { return !m.whole && !q.Partial })
	switch {
	case len(all) == 0:
		return Match{}, s.Missing(q.Phrase)
	case len(matches) == 0:
		return Match{}, fault.NotFound.Errorf("the screen shows %q only within longer text: %s; give the whole label, or %s",
			q.Phrase, listMatches(all), partialField)
	case q.Index == nil && len(matches) > 1:
		return Match{}, fault.Conflict.Errorf("the screen shows %q %d times: %s; pick one with %s",
			q.Phrase, len(matches), listMatches(matches), indexField)
	case q.Index != nil && *q.Index > len(matches):
		return Match{}, fault.NotFound.Errorf("%s is %d, but the screen shows only these: %s", indexField, *q.Index, listMatches(matches))
	}
	if q.Index != nil {
		return matches[*q.Index-1], nil
	}
	return matches[0], nil
}

// mostListed bounds the lines and matches in a message.
const mostListed = 12

func listMatches(matches []Match) string {
	items := make([]string, len(matches))
	for i, match := range matches {
		at := match.Box.Center()
		items[i] = fmt.Sprintf("(%d) %s at %d,%d", i+1, quote(match.Line), at.X, at.Y)
	}
	return list(items)
}

func list(items []string) string {
	if len(items) > mostListed {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:mostListed], ", "), len(items)-mostListed)
	}
	return strings.Join(items, ", ")
}

func quote(text string) string {
	const longest = 60
	if runes := []rune(text); len(runes) > longest {
		text = string(runes[:longest]) + "…"
	}
	return fmt.Sprintf("%q", text)
}

// Missing returns the error for a phrase that the screen does not show. It lists the lines most like the phrase first.
func (s Screen) Missing(phrase string) error {
	if len(s.Lines) == 0 {
		return fault.NotFound.Errorf("the screen does not show %q, or any text; if the display sleeps, wake it with a key", phrase)
	}
	scores := map[string]float64{}
	var texts []string
	for _, line := range s.Lines {
		scores[line.Text] = likeness(line.Text, phrase)
		texts = append(texts, line.Text)
	}
	slices.SortStableFunc(texts, func(a, b string) int { return cmp.Compare(scores[b], scores[a]) })
	for i, text := range texts {
		texts[i] = quote(text)
	}
	return fault.NotFound.Errorf("the screen does not show %q; it shows %s", phrase, list(texts))
}

// likeness counts the phrase's pairs of letters that a text has too. A long text has many by chance, and gets less for them.
func likeness(text, phrase string) float64 {
	text = strings.ToLower(text)
	phrase = strings.ToLower(phrase)
	shared := 0
	for i := range len(phrase) - 1 {
		if strings.Contains(text, phrase[i:i+2]) {
			shared++
		}
	}
	return float64(shared) / float64(len(text)+4*len(phrase))
}
