package ocr

import (
	"image"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cocoon-macos/internal/fault"
)

// newDialog returns an empty light window to draw on.
func newDialog(t *testing.T, width, height int) *scene {
	s := &scene{t: t, random: rand.New(rand.NewPCG(1, 0)), theme: lightMode, scale: 1, picture: image.NewRGBA(image.Rect(0, 0, width, height))}
	s.regular, s.bold = loadFonts(t)
	s.fill(s.picture.Rect, 0, s.theme.window)
	return s
}

func TestLocateFindsAWhiteLabelInALightDialog(t *testing.T) {
	needTesseract(t)
	dialog := newDialog(t, 400, 100)
	dialog.drawButton(image.Rect(20, 40, 120, 62), 2, 13, "Don’t Save")
	dialog.drawButton(image.Rect(132, 40, 200, 62), 1, 13, "Save")
	match := must[Match](t)(Locate(t.Context(), dialog.picture, Query{Phrase: "Save"}))
	if !match.Box.Rectangle().In(dialog.targets[1].area) {
		t.Errorf("got %v", match.Box)
	}
}

func TestASecondLookCatchesAMisreading(t *testing.T) {
	needTesseract(t)
	dialog := newDialog(t, 400, 100)
	dialog.drawButton(image.Rect(20, 40, 120, 62), 0, 13, "Erased")
	screen := must[Screen](t)(Read(t.Context(), dialog.picture))
	screen.Lines[0].Words[0].Text = "Erase"
	query := Query{Phrase: "Erase"}
	err := confirm(t.Context(), must[Match](t)(screen.pickClear(query)), query)
	if fault.KindOf(err) != fault.NotFound || !strings.Contains(err.Error(), `also reads as "Erased"`) {
		t.Errorf("got %v", err)
	}
}

func TestALabelThatThePointerHalfHidesIsNotClicked(t *testing.T) {
	needTesseract(t)
	dialog := newDialog(t, 400, 100)
	dialog.drawButton(image.Rect(20, 40, 120, 62), 1, 13, "Always Allow")
	dialog.drawArrow(image.Pt(50, 48))
	_, err := Locate(t.Context(), dialog.picture, Query{Phrase: "Allow"})
	if fault.KindOf(err) != fault.NotFound || !strings.Contains(err.Error(), "move the pointer") {
		t.Errorf("got %v", err)
	}
}

func TestWordsThatLookLikePartsOfControlsStayInTheirLines(t *testing.T) {
	needTesseract(t)
	dialog := newDialog(t, 800, 400)
	dialog.scale = 2
	face := dialog.face(dialog.regular, 13)
	dialog.write(face, image.Pt(20, 30), dialog.theme.text, "My name") // My is as square as a checkbox
	dialog.write(face, image.Pt(20, 60), dialog.theme.text, "Agree")
	dialog.scale = 1
	dialog.fill(image.Rect(20, 200, 300, 216), 0, dialog.theme.blueFill)
	dialog.write(dialog.face(dialog.bold, 13), image.Pt(40, 213), grey(255), "Touching the edge")
	var texts []string
	for _, line := range must[Screen](t)(Read(t.Context(), dialog.picture)).Lines {
		texts = append(texts, line.Text)
	}
	if got := strings.Join(texts, "|"); got != "My name|Agree|Touching the edge" {
		t.Errorf("got %q", got)
	}
}

// fakeTesseract puts a script in the place of Tesseract.
func fakeTesseract(t *testing.T, script string) {
	folder := t.TempDir()
	if err := os.WriteFile(filepath.Join(folder, "tesseract"), []byte("#!/bin/sh\n"+script), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", folder)
}

func TestTesseractsOwnErrorIsShown(t *testing.T) {
	fakeTesseract(t, `echo "no language with $OMP_THREAD_LIMIT thread" >&2; exit 1`)
	dialog := newDialog(t, 200, 100)
	dialog.drawButton(image.Rect(20, 40, 120, 62), 0, 13, "Continue")
	if _, err := Read(t.Context(), dialog.picture); err == nil || !strings.Contains(err.Error(), "no language with 1 thread") {
		t.Errorf("got %v", err)
	}
}

func TestScreensWithoutTextNeverReachTesseract(t *testing.T) {
	fakeTesseract(t, "exit 1")
	noise := newDialog(t, 640, 480)
	for i := range noise.picture.Pix {
		noise.picture.Pix[i] = uint8(noise.random.Uint32())
	}
	for name, picture := range map[string]*image.RGBA{"blank": newDialog(t, 640, 480).picture, "one pixel": newDialog(t, 1, 1).picture, "noise": noise.picture} {
		if screen, err := Read(t.Context(), picture); err != nil || len(screen.Lines) > 0 {
			t.Errorf("%s: got %d lines and %v", name, len(screen.Lines), err)
		}
	}
}

func TestAScreenWithTooManyLinesIsRefused(t *testing.T) {
	fakeTesseract(t, "exit 1")
	crowded := newDialog(t, 1920, 1080)
	face := crowded.face(crowded.regular, 11)
	for y := 20; y < 1070; y += 16 {
		for x := 10; x < 1900; x += 40 {
			crowded.write(face, image.Pt(x, y), crowded.theme.text, "ab")
		}
	}
	if _, err := Read(t.Context(), crowded.picture); fault.KindOf(err) != fault.Conflict {
		t.Errorf("got %v", err)
	}
}

// FuzzLayout draws any bytes as a screen. Each strip must lie on it, and fit on a sheet.
func FuzzLayout(f *testing.F) {
	f.Add([]byte(strings.Repeat("\xff\xff\xff\x00\xff\xff\xff\xff\xff", 8)+strings.Repeat("\xff", 40)), uint8(9))
	f.Fuzz(func(t *testing.T, pixels []byte, width uint8) {
		if width == 0 {
			return
		}
		bounds := image.Rect(0, 0, int(width), len(pixels)/int(width))
		grey := &image.Gray{Pix: pixels[:bounds.Dx()*bounds.Dy()], Stride: bounds.Dx(), Rect: bounds}
		shapes := findShapes(grey)
		for _, s := range findStrips(grey, shapes) {
			placements, _ := layOut([]strip{s})
			if !s.box.In(bounds) || len(placements) != 1 {
				t.Errorf("the strip %v of %v has %d places", s.box, bounds, len(placements))
			}
			s.isCrowded(shapes)
			s.countPoints(s.box)
		}
	})
}
