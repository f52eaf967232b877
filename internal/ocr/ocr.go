// Package ocr reads the text of a screen, and finds phrases in it.
//
// Tesseract is made for black print on white paper. A screen has small text in many colours, between
// frames and icons. So this package finds the lines itself (shapes.go, lines.go), draws each large
// and black on a white sheet (sheet.go), and has Tesseract read only that.
package ocr

import (
	"cmp"
	"context"
	"image"
	"strings"
	"time"
	"unicode"

	"cocoon-macos/internal/fault"
)

// The limits of one reading. A guest chooses what its screen shows, so each is needed.
const (
	Timeout   = 2 * time.Minute
	maxPixels = 8192 * 4608
	maxLines  = 2000
)

// Box is a rectangle of the screenshot.
type Box struct {
	X      int `json:"x" jsonschema:"pixels from the left edge of the screenshot"`
	Y      int `json:"y" jsonschema:"pixels from the top edge of the screenshot"`
	Width  int `json:"width" jsonschema:"in pixels"`
	Height int `json:"height" jsonschema:"in pixels"`
}

func boxOf(r image.Rectangle) Box { return Box{r.Min.X, r.Min.Y, r.Dx(), r.Dy()} }

// Rectangle returns the box in the form of package image.
func (b Box) Rectangle() image.Rectangle { return image.Rect(b.X, b.Y, b.X+b.Width, b.Y+b.Height) }

// Center returns the pixel to click.
func (b Box) Center() image.Point { return image.Pt(b.X+b.Width/2, b.Y+b.Height/2) }

// Word is text with no space in it.
type Word struct {
	Text       string `json:"text" jsonschema:"the word as it was read"`
	Box        Box    `json:"box" jsonschema:"where the word is"`
	Confidence int    `json:"confidence" jsonschema:"how sure Tesseract is, from 0 to 100"`
}

// Line is words that stand close together in a row. Two buttons or menus side by side are two lines.
type Line struct {
	Text  string `json:"text" jsonschema:"the words, joined by spaces"`
	Box   Box    `json:"box" jsonschema:"where the line is"`
	Label int    `json:"label" jsonschema:"numbers the labels from 1; the lines of a wrapped label or a paragraph share a number"`
	Words []Word `json:"words" jsonschema:"from left to right"`

	strip      strip
	partlyRead bool // the line, or its paragraph, has ink that gave no word
}

// Screen is the text of a screen.
type Screen struct {
	Width  int    `json:"width" jsonschema:"of the screenshot, in pixels"`
	Height int    `json:"height" jsonschema:"of the screenshot, in pixels"`
	Lines  []Line `json:"lines" jsonschema:"from top to bottom, and from left to right within a row"`

	shapes []shape
}

// Read returns the text in a picture whose top left pixel is 0,0. It takes at most Timeout.
func Read(ctx context.Context, picture *image.RGBA) (Screen, error) {
	size := picture.Bounds().Size()
	if size.X*size.Y > maxPixels {
		return Screen{}, fault.Conflict.Errorf("a screen of %dx%d is too large to read; the limit is 8192x4608", size.X, size.Y)
	}
	grey := toGrey(picture)
	shapes := findShapes(grey)
	strips := findStrips(grey, shapes)
	if len(strips) > maxLines {
		return Screen{}, fault.Conflict.Errorf("the screen has %d lines or other details, and at most %d can be read", len(strips), maxLines)
	}
	words, err := readStrips(ctx, strips)
	if err != nil {
		return Screen{}, err
	}
	return Screen{Width: size.X, Height: size.Y, Lines: linesOf(strips, words), shapes: shapes}, nil
}

func toGrey(colour *image.RGBA) *image.Gray {
	grey := image.NewGray(image.Rectangle{Max: colour.Rect.Size()})
	for y := range grey.Rect.Dy() {
		row := colour.Pix[y*colour.Stride:]
		for x := range grey.Rect.Dx() {
			red, green, blue := int(row[4*x]), int(row[4*x+1]), int(row[4*x+2])
			grey.Pix[y*grey.Stride+x] = uint8((77*red + 150*green + 29*blue) >> 8) // Rec. 601 luma
		}
	}
	return grey
}

// linesOf makes a line of each strip in which a letter or a digit was read.
func linesOf(strips []strip, words [][]Word) []Line {
	paragraphs := paragraphsOf(strips)
	partlyRead := map[int]bool{}
	for i, s := range strips {
		if !s.isCoveredBy(words[i]) {
			partlyRead[paragraphs[i]] = true
		}
	}
	lines := []Line{}
	labels := map[int]int{}
	for i, s := range strips {
		text := textOf(words[i])
		if !strings.ContainsFunc(text, isLetterOrDigit) {
			continue
		}
		paragraph := paragraphs[i]
		labels[paragraph] = cmp.Or(labels[paragraph], len(labels)+1)
		lines = append(lines, Line{Text: text, Box: boxOf(s.box), Label: labels[paragraph], Words: words[i], strip: s, partlyRead: partlyRead[paragraph]})
	}
	return lines
}

func isLetterOrDigit(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

func textOf(words []Word) string {
	texts := make([]string, len(words))
	for i, word := range words {
		texts[i] = word.Text
	}
	return strings.Join(texts, " ")
}
