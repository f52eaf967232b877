package mcp

import (
	"bytes"
	"image"
	"image/png"

	"golang.org/x/image/draw"

	"cocoon-macos/internal/fault"
)

// view maps between a guest's screen and the screenshots of it, in whose pixels the agent speaks.
type view struct {
	screen, shown image.Point // their sizes
}

// frame is the largest picture of a width. At 1280 it has under 1.15 megapixels, past which some models shrink a picture again.
func frame(width int) image.Point { return image.Pt(width, width*7/10) }

func viewOf(screen image.Point, width int) view {
	if limit := frame(width); screen.X > limit.X || screen.Y > limit.Y {
		return view{screen, fit(screen, limit)}
	}
	return view{screen, screen}
}

// fit returns the largest size of the same shape within limit.
func fit(size, limit image.Point) image.Point {
	if size.X*limit.Y >= size.Y*limit.X {
		return image.Pt(limit.X, max(1, size.Y*limit.X/size.X))
	}
	return image.Pt(max(1, size.X*limit.Y/size.Y), limit.Y)
}

// mapPixel returns the pixel in a picture of one size that lies under the centre of a pixel in another.
func mapPixel(pixel, from, to image.Point) image.Point {
	return image.Pt((2*pixel.X+1)*to.X/(2*from.X), (2*pixel.Y+1)*to.Y/(2*from.Y))
}

// mapBox is mapPixel for the smallest box that covers another.
func mapBox(box image.Rectangle, from, to image.Point) image.Rectangle {
	return image.Rect(
		box.Min.X*to.X/from.X, box.Min.Y*to.Y/from.Y,
		(box.Max.X*to.X+from.X-1)/from.X, (box.Max.Y*to.Y+from.Y-1)/from.Y,
	)
}

func (v view) shownPixel(pixel image.Point) image.Point { return mapPixel(pixel, v.screen, v.shown) }

func (v view) shownBox(box image.Rectangle) image.Rectangle { return mapBox(box, v.screen, v.shown) }

// screenPixel reads a field that gives [x, y].
func (v view) screenPixel(field string, given []int) (image.Point, error) {
	if len(given) != 2 {
		return image.Point{}, fault.Invalid.Errorf("give `%s` as [x, y]", field)
	}
	pixel := image.Pt(given[0], given[1])
	if !pixel.In(image.Rectangle{Max: v.shown}) {
		return image.Point{}, fault.Invalid.Errorf("`%s` [%d, %d] is off the %dx%d screenshot, whose top left is [0, 0]", field, pixel.X, pixel.Y, v.shown.X, v.shown.Y)
	}
	return mapPixel(pixel, v.shown, v.screen), nil
}

// screenBox reads a region.
func (v view) screenBox(given []int) (image.Rectangle, error) {
	if len(given) != 4 {
		return image.Rectangle{}, fault.Invalid.Errorf("give `region` as [x0, y0, x1, y1]: its top left and its bottom right")
	}
	box := image.Rect(given[0], given[1], given[2], given[3])
	if box.Empty() || !box.In(image.Rectangle{Max: v.shown}) {
		return image.Rectangle{}, fault.Invalid.Errorf("`region` must have an area, and lie within the %dx%d screenshot", v.shown.X, v.shown.Y)
	}
	return mapBox(box, v.shown, v.screen), nil
}

// render returns a PNG of a part of a picture, at a size.
func render(picture image.Image, part image.Rectangle, size image.Point) ([]byte, error) {
	// The quick scaler reads two pixels each way for one, so it would skip thin lines in a step of more than a half.
	for part.Dx() > 2*size.X {
		picture = scale(picture, part, image.Pt((part.Dx()+1)/2, (part.Dy()+1)/2))
		part = picture.Bounds()
	}
	if part != picture.Bounds() || part.Size() != size {
		picture = scale(picture, part, size)
	}
	var encoded bytes.Buffer
	err := (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(&encoded, picture)
	return encoded.Bytes(), err
}

func scale(picture image.Image, part image.Rectangle, size image.Point) image.Image {
	scaled := image.NewRGBA(image.Rectangle{Max: size})
	draw.ApproxBiLinear.Scale(scaled, scaled.Bounds(), picture, part, draw.Src, nil)
	return scaled
}
