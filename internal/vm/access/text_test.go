package access

import (
	"context"
	"image"
	"image/draw"
	"os"
	"strings"
	"testing"

	"golang.org/x/image/font"
	"golang.org/x/image/font/gofont/goregular"
	"golang.org/x/image/font/opentype"
	"golang.org/x/image/math/fixed"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/ocr"
)

// showing returns a screen with one label, whose baseline is at y.
func showing(t *testing.T, label string, y int) *image.RGBA {
	if err := ocr.Available(); err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	parsed, err := opentype.Parse(goregular.TTF)
	if err != nil {
		t.Fatal(err)
	}
	face, err := opentype.NewFace(parsed, &opentype.FaceOptions{Size: 13, DPI: 72})
	if err != nil {
		t.Fatal(err)
	}
	picture := image.NewRGBA(image.Rect(0, 0, 200, 200))
	draw.Draw(picture, picture.Rect, image.White, image.Point{}, draw.Src)
	(&font.Drawer{Dst: picture, Src: image.Black, Face: face, Dot: fixed.P(20, y)}).DrawString(label)
	return picture
}

// film shows each picture once, and then stays at the last.
func film(pictures ...*image.RGBA) camera {
	return func(context.Context) (*image.RGBA, error) {
		picture := pictures[0]
		if len(pictures) > 1 {
			pictures = pictures[1:]
		}
		return picture, nil
	}
}

func TestTextThatChangesWhileItIsReadIsNotClicked(t *testing.T) {
	query := ocr.Query{Phrase: "Continue"}
	high, low := showing(t, "Continue", 50), showing(t, "Continue", 150)
	if match, _, err := locate(t.Context(), query, film(high, low)); err != nil || match.Box.Y < 100 {
		t.Errorf("a label that moved: got %v and %v", match.Box, err)
	}
	if _, _, err := locate(t.Context(), query, film(high, showing(t, "Erase", 50))); fault.KindOf(err) != fault.NotFound {
		t.Errorf("a label that was replaced: got %v", err)
	}
	if _, _, err := locate(t.Context(), query, film(high, low, high, low)); fault.KindOf(err) != fault.Conflict {
		t.Errorf("a label that keeps moving: got %v", err)
	}
}

func TestAWaitThatEndsSaysWhatTheScreenShowed(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	picture := showing(t, "Installing", 50)
	looks := 0
	_, _, err := pollForText(ctx, "Continue", func(ctx context.Context) (*image.RGBA, error) {
		looks++
		if looks == 2 {
			cancel()
		}
		return picture, ctx.Err()
	})
	if err == nil || !strings.Contains(err.Error(), `it shows "Installing"`) {
		t.Errorf("got %v", err)
	}
}

func TestAWaitReturnsTheSizeOfTheScreenThatShowedTheText(t *testing.T) {
	shown := showing(t, "Continue", 50)
	pictures := []*image.RGBA{image.NewRGBA(image.Rect(0, 0, 64, 48)), shown}
	_, size, err := pollForText(t.Context(), "Continue", func(context.Context) (*image.RGBA, error) {
		next := pictures[0]
		pictures[0] = shown
		return next, nil
	})
	if err != nil || size != shown.Bounds().Size() {
		t.Errorf("got %v and %v, want %v", size, err, shown.Bounds().Size())
	}
}
