package ocr

import "image"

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
}

// findShapes returns the shapes that may be text, whatever their colour and background.
func findShapes(grey *image.Gray) []shape {
	edges := findEdges(grey)
	var shapes []shape
	var pixels []image.Point
	for i, isEdge := range edges {
		if !isEdge {
			continue
		}
		pixels = takeConnected(edges, grey.Rect, image.Pt(i%grey.Stride, i/grey.Stride), pixels[:0])
		found := shapeOf(grey, pixels)
		if found.box.Dy() <= maxTextHeight && !isRule(found.box) && !isFrame(found.box, pixels) {
			shapes = append(shapes, found)
		}
	}
	return shapes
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

// takeConnected appends to pixels the edges that are connected to start, and clears them.
func takeConnected(edges []bool, bounds image.Rectangle, start image.Point, pixels []image.Point) []image.Point {
	width := bounds.Dx()
	edges[start.Y*width+start.X] = false
	pixels = append(pixels, start)
	for next := 0; next < len(pixels); next++ {
		around := pixelAt(pixels[next]).Inset(-1).Intersect(bounds)
		for y := around.Min.Y; y < around.Max.Y; y++ {
			for x := around.Min.X; x < around.Max.X; x++ {
				if edges[y*width+x] {
					edges[y*width+x] = false
					pixels = append(pixels, image.Pt(x, y))
				}
			}
		}
	}
	return pixels
}

func pixelAt(p image.Point) image.Rectangle { return image.Rect(p.X, p.Y, p.X+1, p.Y+1) }

func shapeOf(grey *image.Gray, pixels []image.Point) shape {
	var box image.Rectangle
	darkest, lightest := 255, 0
	for _, p := range pixels {
		box = box.Union(pixelAt(p))
		value := int(grey.GrayAt(p.X, p.Y).Y)
		darkest = min(darkest, value)
		lightest = max(lightest, value)
	}
	return shape{box, lightest - darkest}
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
	if box.Dx() >= 2*height && 5*len(pixels) < box.Dx()*height { // letters that touch are far denser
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
