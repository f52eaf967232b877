package ocr

import (
	"context"
	"image"
	"math"
	"slices"

	"golang.org/x/image/draw"
)

// The layout of a sheet, in its own pixels.
const (
	sheetAscent = 28 // the height of a capital
	sheetMargin = 24
	// Tesseract refuses a picture with a side over 32,767.
	maxSheetSide = 30000
)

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
		scale := min(sheetAscent/float64(ascent), maxSheetSide/float64(from.Dx()))
		scaled := image.Pt(int(math.Ceil(float64(from.Dx())*scale)), int(math.Ceil(float64(from.Dy())*scale)))
		if size.Y+scaled.Y > maxSheetSide {
			break
		}
		to := image.Rectangle{Max: scaled}.Add(image.Pt(sheetMargin, size.Y))
		placements = append(placements, placement{from, to})
		size = image.Pt(max(size.X, to.Max.X+sheetMargin), to.Max.Y+sheetMargin)
	}
	return placements, size
}

// blackOnWhite returns the strip with a white border of one pixel.
func (s strip) blackOnWhite(grey *image.Gray) *image.Gray {
	picture := whitePicture(s.box.Inset(-1))
	for y := s.box.Min.Y; y < s.box.Max.Y; y++ {
		row := rowOf(picture, s.box, y)
		for x, value := range rowOf(grey, s.box, y) {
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

// readStrips returns the words of each strip, with their boxes on the screen.
func readStrips(ctx context.Context, grey *image.Gray, strips []strip) ([][]Word, error) {
	var all [][]Word
	for len(all) < len(strips) {
		rest := strips[len(all):]
		placements, size := layOut(rest)
		sheet := whitePicture(image.Rectangle{Max: size})
		for i, p := range placements {
			drawScaled(sheet, p.to, rest[i].blackOnWhite(grey))
		}
		words, err := recognize(ctx, sheet)
		if err != nil {
			return nil, err
		}
		all = append(all, wordsByStrip(words, placements)...)
	}
	return all, nil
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
