package ocr

import (
	"context"
	"image"
	"math"
	"slices"

	"golang.org/x/image/draw"

	"cocoon-macos/internal/wait"
)

// The layout of a sheet, in its own pixels.
const (
	sheetMargin = 24
	// Tesseract refuses a picture with a side over 32,767.
	maxSheetSide = 30000
	// maxSheetPixels bounds Tesseract's memory. It leaves room for the largest strip.
	maxSheetPixels = 20_000_000
)

// zoom is the shape in which a strip is drawn on a sheet.
type zoom struct {
	ascent  float64 // the height of a capital
	stretch float64 // how much wider than on the screen the letters are, for their height
}

var firstLook = zoom{ascent: 30, stretch: 1.1}

// placement is where a strip is drawn on a sheet.
type placement struct {
	from, to image.Rectangle // on the screen, and on the sheet
}

// toScreen maps a box of the sheet back to the screen.
func (p placement) toScreen(box image.Rectangle) image.Rectangle {
	point := func(at image.Point) image.Point {
		at = at.Sub(p.to.Min)
		return p.from.Min.Add(image.Pt(at.X*p.from.Dx()/p.to.Dx(), at.Y*p.from.Dy()/p.to.Dy()))
	}
	return image.Rectangle{point(box.Min), point(box.Max).Add(image.Pt(1, 1))}.Intersect(p.from)
}

// layOut places strips one below the other, as many as fit on a sheet.
func layOut(strips []strip) (placements []placement, size image.Point) {
	size.Y = sheetMargin
	for _, s := range strips {
		from := s.box.Inset(-1)
		ascent := max(s.ascent(), s.box.Dy()*3/5)
		scale := s.zoom.ascent / float64(ascent)
		width := min(maxSheetSide, float64(from.Dx())*scale*s.zoom.stretch)
		scaled := image.Pt(int(math.Ceil(width)), int(math.Ceil(float64(from.Dy())*scale)))
		height := size.Y + scaled.Y
		if height > maxSheetSide || height*max(size.X, scaled.X) > maxSheetPixels {
			break
		}
		to := image.Rectangle{Max: scaled}.Add(image.Pt(sheetMargin, size.Y))
		placements = append(placements, placement{from, to})
		size = image.Pt(max(size.X, to.Max.X+sheetMargin), to.Max.Y+sheetMargin)
	}
	return placements, size
}

// blackOnWhite returns the strip with a white border of one pixel.
func (s strip) blackOnWhite() *image.Gray {
	picture := whitePicture(s.box.Inset(-1))
	for y := s.box.Min.Y; y < s.box.Max.Y; y++ {
		row := rowOf(picture, s.box, y)
		for x, value := range rowOf(s.screen, s.box, y) {
			row[x] = uint8(255 - s.darkness(value))
		}
	}
	return picture
}

func whitePicture(bounds image.Rectangle) *image.Gray {
	return &image.Gray{Pix: slices.Repeat([]uint8{255}, bounds.Dx()*bounds.Dy()), Stride: bounds.Dx(), Rect: bounds}
}

// drawScaled goes by way of RGBA, the only destination that package draw is fast for.
func drawScaled(sheet *image.Gray, to image.Rectangle, from *image.Gray) {
	scaled := image.NewRGBA(image.Rectangle{Max: to.Size()})
	draw.CatmullRom.Scale(scaled, scaled.Rect, from, from.Rect, draw.Src, nil)
	for y := range to.Dy() {
		row := rowOf(sheet, to, to.Min.Y+y)
		for x := range row {
			row[x] = scaled.Pix[y*scaled.Stride+4*x]
		}
	}
}

// readStrips returns the words of each strip, with their boxes on the screen. It takes at most Timeout.
func readStrips(ctx context.Context, strips []strip) ([][]Word, error) {
	var all [][]Word
	err := wait.Within(ctx, Timeout, "Tesseract did not read the screen", func(ctx context.Context) error {
		for len(all) < len(strips) {
			words, err := readSheet(ctx, strips[len(all):])
			if err != nil {
				return err
			}
			all = append(all, words...)
		}
		return nil
	})
	return all, err
}

// readSheet reads as many of the strips as fit on one sheet.
func readSheet(ctx context.Context, strips []strip) ([][]Word, error) {
	placements, size := layOut(strips)
	sheet := whitePicture(image.Rectangle{Max: size})
	for i, p := range placements {
		drawScaled(sheet, p.to, strips[i].blackOnWhite())
	}
	words, err := recognize(ctx, sheet)
	if err != nil {
		return nil, err
	}
	return wordsByStrip(words, placements), nil
}

func wordsByStrip(words []Word, placements []placement) [][]Word {
	byStrip := make([][]Word, len(placements))
	for _, word := range words {
		i := slices.IndexFunc(placements, func(p placement) bool { return word.Box.Center().In(p.to) })
		if i >= 0 {
			word.Box = boxOf(placements[i].toScreen(word.Box.Rectangle()))
			byStrip[i] = append(byStrip[i], word)
		}
	}
	return byStrip
}
