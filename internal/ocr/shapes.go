package ocr

import (
	"image"
	"iter"
)

const (
	// edgeStep is the least difference in grey between two neighbours that counts as an edge.
	// Disabled text has about three times as much, and a gradient or a shadow has less.
	edgeStep = 10
	// maxTextHeight is in pixels. A taller shape is a window or a picture.
	maxTextHeight = 160
)

// shape is a connected run of edges: a letter, a few letters that touch, an icon or a frame.
type shape struct {
	box      image.Rectangle
	contrast int // its lightest grey minus its darkest
	paper    int // the grey around it
}

// findShapes returns the shapes that may be text, whatever their colour and background.
func findShapes(grey *image.Gray) []shape {
	var shapes []shape
	leftovers := make([]bool, len(grey.Pix))
	for pixels := range connectedRuns(findEdges(grey), grey.Rect) {
		if found, ok := letterOf(grey, pixels); ok {
			shapes = append(shapes, found)
			continue
		}
		for _, p := range pixels {
			leftovers[grey.PixOffset(p.X, p.Y)] = !isOnRule(grey, p)
		}
	}
	// A word that touches a frame, as by the tail of a g, is left when the frame's straight lines are taken away.
	for pixels := range connectedRuns(leftovers, grey.Rect) {
		found, ok := letterOf(grey, pixels)
		size := found.box.Size()
		if ok && size.Y >= minTextHeight && 2*size.X >= 3*size.Y && 4*len(pixels) >= size.X*size.Y {
			shapes = append(shapes, found)
		}
	}
	return shapes
}

// isOnRule reports whether a pixel is on a level edge that is longer than a stroke of a letter.
func isOnRule(grey *image.Gray, p image.Point) bool {
	const length = 16
	here := grey.GrayAt(p.X, p.Y).Y
	isSameEdge := func(x int) bool {
		value := int(grey.GrayAt(x, p.Y).Y)
		return abs(value-int(here)) < edgeStep && abs(value-int(grey.GrayAt(x, p.Y-1).Y)) >= edgeStep
	}
	for _, step := range []int{-1, 1} {
		run := 0
		for run < length && isSameEdge(p.X+step*run) {
			run++
		}
		if run == length {
			return true
		}
	}
	return false
}

// findEdges marks each pixel that differs from the one to its left or the one above.
func findEdges(grey *image.Gray) []bool {
	edges := make([]bool, len(grey.Pix))
	for y := range grey.Rect.Dy() {
		for x := range grey.Rect.Dx() {
			i := y*grey.Stride + x
			here := int(grey.Pix[i])
			edges[i] = x > 0 && abs(here-int(grey.Pix[i-1])) >= edgeStep || y > 0 && abs(here-int(grey.Pix[i-grey.Stride])) >= edgeStep
		}
	}
	return edges
}

// connectedRuns yields each set of marked pixels that touch, and clears the marks. It reuses the slice that it yields.
func connectedRuns(marks []bool, bounds image.Rectangle) iter.Seq[[]image.Point] {
	return func(yield func([]image.Point) bool) {
		var pixels []image.Point
		for i := range marks {
			if !marks[i] {
				continue
			}
			pixels = takeConnected(marks, bounds, image.Pt(i%bounds.Dx(), i/bounds.Dx()), pixels[:0])
			if !yield(pixels) {
				return
			}
		}
	}
}

// takeConnected appends to pixels the marks that are connected to start, and clears them.
func takeConnected(marks []bool, bounds image.Rectangle, start image.Point, pixels []image.Point) []image.Point {
	width := bounds.Dx()
	marks[start.Y*width+start.X] = false
	pixels = append(pixels, start)
	for next := 0; next < len(pixels); next++ {
		around := pixelAt(pixels[next]).Inset(-1).Intersect(bounds)
		for y := around.Min.Y; y < around.Max.Y; y++ {
			for x := around.Min.X; x < around.Max.X; x++ {
				if marks[y*width+x] {
					marks[y*width+x] = false
					pixels = append(pixels, image.Pt(x, y))
				}
			}
		}
	}
	return pixels
}

func pixelAt(p image.Point) image.Rectangle { return image.Rect(p.X, p.Y, p.X+1, p.Y+1) }

// letterOf returns the shape of some edges, and reports false if it cannot be text.
func letterOf(grey *image.Gray, pixels []image.Point) (shape, bool) {
	var box image.Rectangle
	darkest, lightest := 255, 0
	for _, p := range pixels {
		box = box.Union(pixelAt(p))
		value := int(grey.GrayAt(p.X, p.Y).Y)
		darkest = min(darkest, value)
		lightest = max(lightest, value)
	}
	if box.Dy() > maxTextHeight || isRule(box) || isFrame(box, pixels) {
		return shape{}, false
	}
	around := greysAround(grey, box)
	return shape{box, lightest - darkest, around[len(around)/2]}, true
}

// isRule reports whether a shape is a separator: longer than any dash, or taller and thinner than any letter.
func isRule(box image.Rectangle) bool {
	return box.Dy() <= 4 && box.Dx() > 40 || box.Dx() <= 3 && box.Dy() > 40
}

// isFrame reports whether a shape is the outline of controls: wide, and sparse or with nothing of its own in the middle.
func isFrame(box image.Rectangle, pixels []image.Point) bool {
	height := box.Dy()
	if height < 12 || box.Dx() < height*3/2 {
		return false
	}
	percentFilled := 100 * len(pixels) / (box.Dx() * height) // letters that touch fill about half of their box
	if box.Dx() >= 2*height && percentFilled < 20 || box.Dx() >= 5*height && height >= 16 && percentFilled < 33 {
		return true
	}
	middle := image.Rect(box.Min.X+height*2/5, box.Min.Y+height/3, box.Max.X-height*2/5, box.Max.Y-height/3)
	for _, p := range pixels {
		if p.In(middle) {
			return false
		}
	}
	return true
}

func abs(n int) int { return max(n, -n) }
