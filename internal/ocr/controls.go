package ocr

import (
	"cmp"
	"image"
	"slices"
)

// splitAtDividers returns the group's parts from left to right, in one run for each tab of a row of tabs.
// Their labels can be as close as two words.
func (g *group) splitAtDividers(grey *image.Gray) [][]image.Rectangle {
	slices.SortFunc(g.parts, func(a, b image.Rectangle) int { return cmp.Compare(a.Min.X, b.Min.X) })
	var runs [][]image.Rectangle
	start := 0
	reached := g.parts[0].Max.X
	for i, part := range g.parts {
		margin := g.box.Dy() / 4
		space := image.Rectangle{image.Pt(reached+1, g.box.Min.Y+margin), image.Pt(part.Min.X-1, g.box.Max.Y-margin)}
		if hasDivider(grey, space) {
			runs = append(runs, g.parts[start:i])
			start = i
		}
		reached = max(reached, part.Max.X)
	}
	return append(runs, g.parts[start:])
}

// hasDivider reports whether an edge runs through a space from its top to its bottom.
func hasDivider(grey *image.Gray, space image.Rectangle) bool {
	for x := space.Min.X; x < space.Max.X; x++ {
		y := space.Min.Y
		for y < space.Max.Y && abs(int(grey.GrayAt(x, y).Y)-int(grey.GrayAt(x-1, y).Y)) >= edgeStep/2 {
			y++
		}
		if y == space.Max.Y {
			return true
		}
	}
	return false
}

// stripOf returns the text of a line's parts, less a checkbox, a radio button or an icon before it.
func stripOf(grey *image.Gray, parts []image.Rectangle) (strip, bool) {
	first := parts[0]
	var all, rest image.Rectangle
	for _, part := range parts {
		all = all.Union(part)
		if part.Min.X >= first.Max.X {
			rest = rest.Union(part)
		}
	}
	if text, ok := measureStrip(grey, rest); ok && text.hasIcon(first) {
		return text, true
	}
	return measureStrip(grey, all)
}

// hasIcon reports whether a shape beside the strip is a square which, unlike a letter, reaches both above it and below its baseline.
func (s strip) hasIcon(box image.Rectangle) bool {
	side := box.Dy()
	below := box.Max.Y - 1 - s.baseline // a shape ends one pixel below its ink
	isSquare := 3*abs(box.Dx()-side) <= side
	isApart := gap(box, s.box) >= max(2, side/8)
	if !isSquare || !isApart || box.Min.Y >= s.box.Min.Y || below < max(2, side/10) {
		return false
	}
	if abs(box.Dx()-side) <= max(1, side/12) {
		return true
	}
	// A short word with a tail, such as My, is nearly square too, but it stands on the same baseline.
	word, isText := measureStrip(s.screen, box)
	return !isText || abs(word.baseline-s.baseline) > 1
}

// isCrowded reports whether ink that may be another word stands within a space of the strip.
// That happens where the pointer lies on a label, which hides a word from its line.
func (s strip) isCrowded(shapes []shape) bool {
	for _, side := range []struct{ from, step int }{{s.box.Min.X - 1, -1}, {s.box.Max.X, 1}} {
		ink, found := s.inkBeside(side.from, side.step)
		if !found || s.isInk(ink.X, s.box.Min.Y-2) && s.isInk(ink.X, s.box.Max.Y+1) { // the second is a control's border
			continue
		}
		isHarmless := func(other shape) bool {
			isCaret := 5*other.box.Dx() <= other.box.Dy()
			return ink.In(other.box) && (isCaret || s.hasIcon(other.box))
		}
		if !slices.ContainsFunc(shapes, isHarmless) {
			return true
		}
	}
	return false
}

// inkBeside returns the first ink above the baseline that is at most a space from column x, going by step.
func (s strip) inkBeside(x, step int) (image.Point, bool) {
	for range s.ascent() * 3 / 4 {
		for y := s.box.Min.Y; y < s.baseline; y++ {
			if s.isInk(x, y) {
				return image.Pt(x, y), true
			}
		}
		x += step
	}
	return image.Point{}, false
}

// isInk reports whether a pixel stands out from the strip's background, lighter or darker, half as much as its text does.
func (s strip) isInk(x, y int) bool {
	return image.Pt(x, y).In(s.screen.Rect) && 2*abs(int(s.screen.GrayAt(x, y).Y)-s.paper) >= abs(s.ink-s.paper)
}
