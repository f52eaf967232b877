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
	parts []image.Rectangle
}

func (g *group) add(other *group) {
	g.box = g.box.Union(other.box)
	g.contrast = max(g.contrast, other.contrast)
	g.parts = append(g.parts, other.parts...)
	other.parts = nil
}

// findStrips returns the parts of the screen that may be lines of text, in reading order.
func findStrips(grey *image.Gray) []strip {
	var groups []*group
	for _, s := range findShapes(grey) {
		groups = append(groups, &group{s, []image.Rectangle{s.box}})
	}
	// Letters go first. Only then can a comma beside a word be told from a word beside an icon.
	groups = join(groups, grey.Rect.Dy(), areNeighbours)
	groups = join(groups, grey.Rect.Dy(), func(a, b *group) bool {
		return areNeighbours(a, b) || isMarkOf(a, b) || isMarkOf(b, a)
	})
	var strips []strip
	for _, g := range groups {
		box := g.withoutCheckbox()
		if box.Dy() < minTextHeight || box.Dy() > maxTextHeight {
			continue
		}
		if s, ok := measureStrip(grey, box); ok {
			strips = append(strips, s)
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
func areNeighbours(a, b *group) bool {
	short := min(a.box.Dy(), b.box.Dy())
	tall := max(a.box.Dy(), b.box.Dy())
	return 10*tall <= 22*short &&
		2*sharedRows(a.box, b.box) > short &&
		gap(a.box, b.box) <= tall &&
		4*min(a.contrast, b.contrast) >= max(a.contrast, b.contrast)
}

// isMarkOf reports whether a group is a dot, an accent or punctuation that belongs to a text.
func isMarkOf(mark, text *group) bool {
	height := text.box.Dy()
	isSmall := 2*mark.box.Dy() <= height && 2*mark.box.Dx() <= 3*height && len(mark.parts) <= 3
	isIcon := len(text.parts) == 1 && height > maxTouchingHeight
	if !isSmall || isIcon {
		return false
	}
	if sharedRows(mark.box, text.box) > 0 {
		return gap(mark.box, text.box) <= height*3/4
	}
	isJustAbove := mark.box.Min.Y < text.box.Min.Y && text.box.Min.Y-mark.box.Max.Y <= height/5
	return isJustAbove && gap(mark.box, text.box) < 0 && mark.box.Dx() <= height/2
}

// withoutCheckbox returns the group's box, less a checkbox, a radio button or an icon before the text.
// That is a square which, unlike a letter, reaches both above the text and below its baseline.
func (g *group) withoutCheckbox() image.Rectangle {
	square := slices.MinFunc(g.parts, func(a, b image.Rectangle) int { return cmp.Compare(a.Min.X, b.Min.X) })
	var text image.Rectangle
	var bottoms []int
	for _, part := range g.parts {
		if part.Min.X >= square.Max.X {
			text = text.Union(part)
			bottoms = append(bottoms, part.Max.Y)
		}
	}
	if text.Empty() {
		return g.box
	}
	slices.Sort(bottoms)
	isSquare := 6*abs(square.Dx()-square.Dy()) <= square.Dy()
	isApart := 5*gap(square, text) >= square.Dy()
	reachesBelow := square.Max.Y > bottoms[len(bottoms)/2] || square.Dy() > text.Dy()
	if isSquare && isApart && square.Min.Y < text.Min.Y && reachesBelow && 5*square.Dy() >= 6*(text.Dy()-text.Dy()/4) {
		return text
	}
	return g.box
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
