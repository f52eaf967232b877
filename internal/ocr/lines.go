package ocr

import (
	"cmp"
	"image"
	"slices"
)

// Heights in pixels.
const (
	minTextHeight     = 6  // of small letters in 9 px text
	maxTouchingHeight = 20 // the letters of taller text stand apart, so one such shape is no word
)

// group is shapes in a row. Its own shape is the box around them, with the highest of their contrasts.
type group struct {
	shape
	parts   []image.Rectangle
	tallest int             // the height of its tallest part
	last    image.Rectangle // the part that reaches furthest to the right
}

func (g *group) add(other *group) {
	if other.box.Dx() > g.box.Dx() {
		g.paper = other.paper
	}
	if other.last.Max.X > g.last.Max.X {
		g.last = other.last
	}
	g.box = g.box.Union(other.box)
	g.tallest = max(g.tallest, other.tallest)
	g.contrast = max(g.contrast, other.contrast)
	g.parts = append(g.parts, other.parts...)
	other.parts = nil
}

// findStrips returns the parts of the screen that may be lines of text, in reading order.
func findStrips(grey *image.Gray, shapes []shape) []strip {
	var groups []*group
	for _, s := range shapes {
		groups = append(groups, &group{s, []image.Rectangle{s.box}, s.box.Dy(), s.box})
	}
	// Letters go first. Only then can a comma beside a word be told from a word beside an icon.
	groups = join(groups, grey.Rect.Dy(), areNeighbours)
	groups = join(groups, grey.Rect.Dy(), func(a, b *group) bool {
		return areNeighbours(a, b) || isMarkOf(a, b) || isMarkOf(b, a)
	})
	var strips []strip
	for _, g := range groups {
		for _, parts := range g.splitAtDividers(grey) {
			if s, ok := stripOf(grey, parts); ok {
				strips = append(strips, s)
			}
		}
	}
	sortForReading(strips)
	return strips
}

// join sweeps from left to right, and adds each group to those before it that it belongs with.
func join(groups []*group, screenHeight int, belong func(left, right *group) bool) []*group {
	slices.SortStableFunc(groups, func(a, b *group) int { return cmp.Compare(a.box.Min.X, b.box.Min.X) })
	open := make([][]*group, screenHeight) // for each row of pixels, the last few groups that cross it
	for _, g := range groups {
		reach := g.box.Inset(-g.box.Dy() / 2) // far enough for the dot of an i
		for y := max(0, reach.Min.Y); y < min(screenHeight, reach.Max.Y); y++ {
			for _, left := range open[y] {
				if left != g && left.parts != nil && belong(left, g) {
					left.add(g)
					g = left
				}
			}
		}
		for y := g.box.Min.Y; y < g.box.Max.Y; y++ {
			open[y] = keepOpen(open[y], g)
		}
	}
	return slices.DeleteFunc(groups, func(g *group) bool { return g.parts == nil })
}

// keepOpen makes g the last of a row's open groups. Their number is bounded, so that no screen makes the sweep slow.
func keepOpen(row []*group, g *group) []*group {
	const most = 8
	row = slices.DeleteFunc(row, func(other *group) bool { return other == g || other.parts == nil })
	if len(row) == most {
		row = slices.Delete(row, 0, 1)
	}
	return append(row, g)
}

// gap is the distance between two boxes from left to right. It is negative if they overlap.
func gap(a, b image.Rectangle) int { return max(a.Min.X, b.Min.X) - min(a.Max.X, b.Max.X) }

// sharedRows is how many rows of pixels two boxes share. It is negative if they are apart.
func sharedRows(a, b image.Rectangle) int { return min(a.Max.Y, b.Max.Y) - max(a.Min.Y, b.Min.Y) }

// areNeighbours reports whether two groups are text of one size and one line, at most a wide space apart.
func areNeighbours(left, right *group) bool {
	// An icon at its start makes a line taller than its letters, so its last letter counts too.
	isNext := areAlikeAndClose(left.box, right.box) || areAlikeAndClose(left.last, right.box)
	return isNext && fitOneLine(left, right) && haveOneColour(left, right)
}

func areAlikeAndClose(a, b image.Rectangle) bool {
	short := min(a.Dy(), b.Dy())
	tall := max(a.Dy(), b.Dy())
	return 10*tall <= 22*short && 2*sharedRows(a, b) > short && gap(a, b) <= tall
}

// fitOneLine keeps a group from growing up and down without end, as it would in a photograph.
func fitOneLine(a, b *group) bool {
	return 5*a.box.Union(b.box).Dy() <= 8*max(a.tallest, b.tallest)
}

// haveOneColour tells a letter from a faint divider beside it, and from the text on another background.
func haveOneColour(a, b *group) bool {
	faint := min(a.contrast, b.contrast)
	strong := max(a.contrast, b.contrast)
	return 3*faint >= strong && 2*abs(a.paper-b.paper) <= strong
}

// isMarkOf reports whether a group is a dot, an accent or punctuation that belongs to a text.
func isMarkOf(mark, text *group) bool {
	height := text.tallest
	isSmall := 2*mark.box.Dy() <= text.box.Dy() && 2*mark.box.Dx() <= 3*height && len(mark.parts) <= 3
	isWord := mark.box.Dy() > minTextHeight+1 && mark.box.Dx() > mark.box.Dy()
	isIcon := height > maxTouchingHeight && (len(text.parts) == 1 || 4*text.box.Dx() < 5*height)
	if !isSmall || isWord || isIcon || 5*mark.contrast < text.contrast || !fitOneLine(mark, text) {
		return false
	}
	if sharedRows(mark.box, text.box) > 0 {
		return gap(mark.box, text.box) <= height*3/4
	}
	isJustAbove := mark.box.Min.Y < text.box.Min.Y && text.box.Min.Y-mark.box.Max.Y <= height/5
	return isJustAbove && gap(mark.box, text.box) < 0 && mark.box.Dx() <= height/2
}

// sortForReading orders strips by rows, and from left to right within a row.
func sortForReading(strips []strip) {
	slices.SortStableFunc(strips, func(a, b strip) int { return cmp.Compare(a.baseline, b.baseline) })
	for rest := strips; len(rest) > 0; {
		end := 1
		for end < len(rest) && rest[end].baseline-rest[0].baseline <= rest[0].ascent()/2 {
			end++
		}
		slices.SortStableFunc(rest[:end], func(a, b strip) int { return cmp.Compare(a.box.Min.X, b.box.Min.X) })
		rest = rest[end:]
	}
}

// paragraphsOf gives each strip the index of the first strip of its paragraph.
func paragraphsOf(strips []strip) []int {
	first := make([]int, len(strips))
	for i, s := range strips {
		first[i] = i
		for above := i - 1; above >= 0; above-- {
			if s.continues(strips[above]) {
				first[i] = first[above]
				break
			}
		}
	}
	return first
}
