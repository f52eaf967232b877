package ocr

import (
	"flag"
	"fmt"
	"image/png"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var (
	firstSeed = flag.Uint64("seed", 0, "the seed of the first screen")
	screens   = flag.Uint64("screens", 6, "how many screens to draw")
	thorough  = flag.Bool("thorough", false, "take the second looks at each match, as a click does; ten times slower")
	pictures  = flag.String("pictures", "", "save the screens in this `FOLDER`")
)

func needTesseract(t *testing.T) {
	t.Helper()
	if err := Available(); err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	}
}

type tally struct{ hits, tries int }

func (c tally) percent() float64 { return 100 * float64(c.hits) / float64(c.tries) }

// tallies count hits by the kind of target.
type tallies map[string]tally

func (all tallies) count(isHit bool, kinds ...string) {
	for _, kind := range kinds {
		c := all[kind]
		c.tries++
		if isHit {
			c.hits++
		}
		all[kind] = c
	}
}

// typed is a label as a user would type it.
func typed(label string) string { return strings.NewReplacer("’", "'", "…", "").Replace(label) }

// TestHitRate asks for each label that a screen shows, and for each that it does not show.
// A hit is a click inside the right control. Any other click fails the test.
func TestHitRate(t *testing.T) {
	needTesseract(t)
	const labels, waits, absent = "all labels", "three words of a sentence", "absent labels refused"
	results := tallies{}
	for seed := *firstSeed; seed < *firstSeed+*screens; seed++ {
		scene := newScene(t, seed)
		scene.save(seed)
		screen := must[Screen](t)(Read(t.Context(), scene.picture))
		click := func(label string) (Match, error) {
			query := Query{Phrase: typed(label)}
			match, err := screen.pickClear(query)
			if err == nil && *thorough { // the second looks only refuse, so no wrong click needs them to show
				err = confirm(t.Context(), match, query)
			}
			return match, err
		}
		for _, target := range scene.targets {
			match, err := click(target.text)
			if err == nil && !match.Box.Center().In(target.area) {
				t.Errorf("seed %d: a wrong click for %q, on %q at %v", seed, target.text, match.Line, match.Box)
			}
			if target.isCovered {
				continue
			}
			if err != nil {
				t.Logf("seed %d: missed a %s: %.170v", seed, target.kind, err)
			}
			results.count(err == nil, labels, target.kind, fmt.Sprintf("all in %s mode at %dx", scene.theme.name, scene.scale))
		}
		for _, label := range slices.Concat(families...) {
			if slices.ContainsFunc(scene.targets, func(drawn target) bool { return drawn.text == label }) {
				continue
			}
			match, err := click(label)
			if err == nil {
				t.Errorf("seed %d: a wrong click for the absent %q, on %q at %v", seed, label, match.Line, match.Box)
			}
			results.count(err != nil, absent)
		}
		for _, sentence := range scene.sentences {
			words := strings.Fields(typed(sentence))
			phrase := strings.Join(words[scene.random.IntN(len(words)-2):][:3], " ")
			isFound := len(screen.Find(phrase)) > 0
			if !isFound {
				t.Logf("seed %d: missed words: %.170v", seed, screen.Missing(phrase))
			}
			results.count(isFound, waits)
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(results)) {
		t.Logf("%-28s %5d of %5d  %5.1f%%", kind, results[kind].hits, results[kind].tries, results[kind].percent())
	}
	if got := results[labels].percent(); got < 95 {
		t.Errorf("%.1f%% of the labels were hit, want 95%%", got)
	}
	if got := results[waits].percent(); got < 85 {
		t.Errorf("%.1f%% of the phrases in sentences were found, want 85%%", got)
	}
}

func (s *scene) save(seed uint64) {
	if *pictures == "" {
		return
	}
	file := must[*os.File](s.t)(os.Create(filepath.Join(*pictures, fmt.Sprintf("%d.png", seed))))
	defer file.Close()
	if err := png.Encode(file, s.picture); err != nil {
		s.t.Fatal(err)
	}
}
