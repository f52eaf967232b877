package bench

import (
	"bytes"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"golang.org/x/image/font"
	"golang.org/x/image/font/basicfont"
	"golang.org/x/image/math/fixed"

	"cocoon-macos/test/harness"
)

var fullHD = image.Rect(0, 0, 1920, 1080)

// addWindow draws a white window full of text.
func addWindow(screen *image.RGBA, window image.Rectangle) *image.RGBA {
	draw.Draw(screen, window, image.White, image.Point{}, draw.Src)
	pen := font.Drawer{Dst: screen, Src: image.Black, Face: basicfont.Face7x13}
	words := strings.Fields("the quick brown fox jumps over a lazy dog while five boxing wizards watch")
	random := rand.New(rand.NewPCG(1, 2))
	for y := window.Min.Y + 20; y < window.Max.Y; y += 18 {
		for pen.Dot = fixed.P(window.Min.X+10, y); pen.Dot.X.Round() < window.Max.X-80; {
			pen.DrawString(words[random.IntN(len(words))] + " ")
		}
	}
	return screen
}

// wallpaper has gradients with some grain, as a photograph does.
func wallpaper() *image.RGBA {
	screen := image.NewRGBA(fullHD)
	random := rand.New(rand.NewPCG(1, 2))
	for y := range fullHD.Dy() {
		for x := range fullHD.Dx() {
			shade := func(across, down float64) uint8 {
				return uint8(120 + 100*math.Sin(float64(x)/across+float64(y)/down) + 4*random.Float64())
			}
			screen.SetRGBA(x, y, color.RGBA{shade(300, 500), shade(700, 200), shade(400, 900), 0xff})
		}
	}
	return screen
}

// BenchmarkAgentScreenshot takes turns at a screenshot through MCP, which is scaled to 1280x720, and at `vm screenshot`,
// which is not. The screen is 1920x1080. A plain one is the hard case, as little time is saved in compressing it. Medians of 31.
func BenchmarkAgentScreenshot(b *testing.B) {
	h, display := harness.New(b).WithDisplay()
	h.OK(harness.Small("run", "mac", harness.BlankDisk(b))...)
	agent := h.Agent("--vm", "mac")
	checkSize := func(encoded []byte, width int) {
		if config := harness.Must[image.Config](b)(png.DecodeConfig(bytes.NewReader(encoded))); config.Width != width {
			b.Fatalf("the screenshot is %d pixels wide, not %d", config.Width, width)
		}
	}
	for _, screen := range []struct {
		name    string
		picture *image.RGBA
	}{
		{"plain", addWindow(image.NewRGBA(fullHD), image.Rect(760, 440, 1160, 640))},
		{"desktop", addWindow(wallpaper(), image.Rect(200, 100, 1400, 900))},
	} {
		display.Show(screen.picture)
		times := race(
			31,
			func(int) time.Duration {
				return timed(func() { checkSize(agent.OK("computer", `{"action": "screenshot"}`).PNG, 1280) })
			},
			func(int) time.Duration {
				return timed(func() { checkSize([]byte(h.Run("vm", "screenshot", "mac", "-").Stdout), 1920) })
			},
		)
		got, detail := ratio(times[0], times[1])
		atMost("screenshot through MCP / vm screenshot, "+screen.name+" screen", got, 1.5, detail)
	}
}
