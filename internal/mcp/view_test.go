package mcp

import (
	"bytes"
	"image"
	"image/color"
	"image/png"
	"strings"
	"testing"
)

func TestEveryPixelOfAScreenshotMapsOntoTheScreenAndBack(t *testing.T) {
	for screen, shown := range map[image.Point]image.Point{
		{800, 600}:   {800, 600},
		{1280, 800}:  {1280, 800},
		{1366, 768}:  {1280, 719},
		{1920, 1080}: {1280, 720},
		{1600, 1200}: {1194, 896},
		{1080, 1920}: {504, 896},
		{5120, 2880}: {1280, 720},
	} {
		v := viewOf(screen, DefaultScreenWidth)
		if v.shown != shown {
			t.Errorf("%v is shown at %v, not %v", screen, v.shown, shown)
		}
		for i := range max(shown.X, shown.Y) {
			pixel := image.Pt(min(i, shown.X-1), min(i, shown.Y-1))
			onScreen, err := v.screenPixel("coordinate", []int{pixel.X, pixel.Y})
			if err != nil || !onScreen.In(image.Rectangle{Max: screen}) || v.shownPixel(onScreen) != pixel {
				t.Fatalf("on %v, %v maps to %v (%v)", screen, pixel, onScreen, err)
			}
		}
		whole, err := v.screenBox([]int{0, 0, shown.X, shown.Y})
		if err != nil || whole.Max != screen || v.shownBox(whole).Max != shown {
			t.Errorf("the whole of %v maps to %v (%v)", screen, whole, err)
		}
	}
}

func TestNoThinLineIsLostInScaling(t *testing.T) {
	const width = 40
	for _, screenWidth := range []int{60, 80, 100, 160, 300} {
		for x := range screenWidth {
			screen := image.NewRGBA(image.Rect(0, 0, screenWidth, 1))
			screen.Set(x, 0, color.White)
			encoded, err := render(screen, screen.Bounds(), image.Pt(width, 1))
			if err != nil {
				t.Fatal(err)
			}
			shown, err := png.Decode(bytes.NewReader(encoded))
			if err != nil {
				t.Fatal(err)
			}
			var light uint32
			for x := range width {
				red, _, _, _ := shown.At(x, 0).RGBA()
				light += red
			}
			if light == 0 {
				t.Errorf("the line at %d of %d is lost", x, screenWidth)
			}
		}
	}
}

func TestPlacesInAMessageAreMappedAndQuotedTextIsNot(t *testing.T) {
	v := viewOf(image.Pt(2560, 1440), DefaultScreenWidth)
	got := v.mapMessage(`(1) "say \"meet at 10,30\"" at 200,100, (2) "OK" at 2559,0`)
	if want := `(1) "say \"meet at 10,30\"" at [100, 50], (2) "OK" at [1279, 0]`; got != want {
		t.Errorf("got %s", got)
	}
}

func TestTextOfAScreenIsBoundedAndSaysSo(t *testing.T) {
	for length, kept := range map[int]int{1: maxPlaces, 1024: maxPlaceText / 1024} {
		var all places
		for range 300 {
			all.add(place{Text: strings.Repeat("x", length)})
		}
		if len(all.Found) != kept || all.Cut != 300-kept {
			t.Errorf("of lines of %d bytes, %d are kept and %d cut", length, len(all.Found), all.Cut)
		}
	}
}
