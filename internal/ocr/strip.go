package ocr

import (
	"image"
	"slices"
)

// minContrast is the least difference in grey between text and its background.
const minContrast = 20

// strip is a part of the screen that may be one line of text.
type strip struct {
	screen     *image.Gray
	box        image.Rectangle
	paper, ink int // the greys of the background and of the text
	baseline   int // the row just below the letters that have no tail
	zoom       zoom
}

// ascent is the height of the tallest letter above the baseline.
func (s strip) ascent() int { return s.baseline - s.box.Min.Y }

// measureStrip reports false for a box that is too small or large, is too faint, is solid, or has no even background, as in a photograph.
func measureStrip(grey *image.Gray, box image.Rectangle) (strip, bool) {
	if box.Dy() < minTextHeight || box.Dy() > maxTextHeight {
		return strip{}, false
	}
	around := greysAround(grey, box)
	s := strip{screen: grey, box: box, zoom: firstLook, paper: around[len(around)/2]}
	s.ink = s.paper
	for y := box.Min.Y; y < box.Max.Y; y++ {
		for _, value := range rowOf(grey, box, y) {
			if abs(int(value)-s.paper) > abs(s.ink-s.paper) {
				s.ink = int(value)
			}
		}
	}
	contrast := abs(s.ink - s.paper)
	unevenness := around[len(around)*4/5] - around[len(around)/5]
	if contrast < minContrast || 4*unevenness > contrast {
		return s, false
	}
	ink := s.inkOfRows()
	s.baseline = box.Min.Y + rowsToBaseline(ink)
	return s, !isSolid(box, ink)
}

func rowOf(grey *image.Gray, box image.Rectangle, y int) []uint8 {
	return grey.Pix[grey.PixOffset(box.Min.X, y):][:box.Dx()]
}

// greysAround returns the sorted greys of the pixels above and beside a box. Those below may be past the end of a highlight.
func greysAround(grey *image.Gray, box image.Rectangle) []int {
	ring := box.Inset(-1).Intersect(grey.Rect)
	var greys []int
	for x := ring.Min.X; x < ring.Max.X; x++ {
		greys = append(greys, int(grey.GrayAt(x, ring.Min.Y).Y))
	}
	for y := ring.Min.Y; y < ring.Max.Y; y++ {
		greys = append(greys, int(grey.GrayAt(ring.Min.X, y).Y), int(grey.GrayAt(ring.Max.X-1, y).Y))
	}
	slices.Sort(greys)
	return greys
}

// darkness returns how much of a pixel is ink, from 0 to 255.
func (s strip) darkness(value uint8) int {
	return min(255, max(0, 255*(int(value)-s.paper)/(s.ink-s.paper)))
}

// inkOfRows returns the sum of the darkness in each row.
func (s strip) inkOfRows() []int {
	ink := make([]int, s.box.Dy())
	for i := range ink {
		for _, value := range rowOf(s.screen, s.box, s.box.Min.Y+i) {
			ink[i] += s.darkness(value)
		}
	}
	return ink
}

// rowsToBaseline counts the rows up to the last one that has much ink. Tails have little.
func rowsToBaseline(ink []int) int {
	most := slices.Max(ink)
	rows := len(ink)
	for 5*ink[rows-1] < 2*most {
		rows--
	}
	return rows
}

// isSolid reports whether a box holds more ink than bold letters would. Tesseract makes a word of any icon that it is shown.
func isSolid(box image.Rectangle, ink []int) bool {
	total := 0
	for _, row := range ink {
		total += row
	}
	return 2*box.Dx() > box.Dy() && 2*total > 255*box.Dx()*box.Dy()
}

// continues reports whether a strip is the next line of a paragraph.
// The items of a menu or a list are further apart, or too short to have wrapped.
func (s strip) continues(above strip) bool {
	pitch := s.baseline - above.baseline
	ascent := max(s.ascent(), above.ascent())
	isSimilar := ascent <= 2*min(s.ascent(), above.ascent()) && abs(s.paper-above.paper) < minContrast
	isNext := pitch > ascent && 10*pitch <= 18*ascent && gap(s.box, above.box) < 0
	return isSimilar && isNext && above.box.Dx() >= 10*ascent
}

// isCoveredBy reports whether words were read from the strip's one end to its other, with no word missing between.
func (s strip) isCoveredBy(words []Word) bool {
	reached := s.box.Min.X - s.box.Dy()/2
	for _, word := range words {
		if word.Box.X-reached > s.box.Dy()*5/4 {
			return false
		}
		reached = word.Box.X + word.Box.Width
	}
	return len(words) > 0 && s.box.Max.X-reached <= s.box.Dy()*3/4
}

// countPoints counts the specks of ink that lie on the baseline in a word's box.
func (s strip) countPoints(word image.Rectangle) int {
	const leastDarkness = 80 // a point of small text covers only a part of each pixel
	bounds := image.Rect(0, 0, word.Dx(), s.box.Dy())
	ink := make([]bool, 0, bounds.Dx()*bounds.Dy())
	for y := s.box.Min.Y; y < s.box.Max.Y; y++ {
		for x := word.Min.X; x < word.Max.X; x++ {
			ink = append(ink, s.darkness(s.screen.GrayAt(x, y).Y) >= leastDarkness)
		}
	}
	points := 0
	for pixels := range connectedRuns(ink, bounds) {
		isLow := !slices.ContainsFunc(pixels, func(p image.Point) bool { return 3*p.Y < 2*s.ascent() })
		if isLow {
			points++
		}
	}
	return points
}
