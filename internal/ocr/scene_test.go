package ocr

import (
	"flag"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/image/font"
	"golang.org/x/image/font/gofont/gobold"
	"golang.org/x/image/font/gofont/goregular"
	"golang.org/x/image/font/opentype"
	"golang.org/x/image/math/fixed"
)

var fontFiles = flag.String("fonts", "", "draw screens in the fonts `REGULAR,BOLD`, two files, and not in the Go fonts")

// theme has the greys of macOS's light or dark mode.
type theme struct {
	name                                        string
	window, bar, button, greyButton, border     color.RGBA
	text, secondaryText, disabledText, blueFill color.RGBA
}

func grey(value uint8) color.RGBA { return color.RGBA{value, value, value, 255} }

var (
	lightMode = theme{"light", grey(236), grey(222), grey(255), grey(142), grey(200), grey(36), grey(118), grey(191), color.RGBA{0, 122, 255, 255}}
	darkMode  = theme{"dark", grey(50), grey(36), grey(101), grey(86), grey(76), grey(223), grey(158), grey(139), color.RGBA{10, 132, 255, 255}}
)

// families are labels that differ little. A screen shows some of a family, and the others are its near misses.
var families = [][]string{
	{"Save", "Don’t Save", "Save As…", "Save All", "Saved"},
	{"Allow", "Don’t Allow", "Always Allow", "Allow Once"},
	{"Agree", "Disagree", "I Agree"},
	{"Install", "Reinstall", "Uninstall", "Install Now", "Install All"},
	{"OK", "On", "Off", "Go", "No"},
	{"Continue", "Continued", "Discontinue"},
	{"Cancel", "Cancel All", "Channel"},
	{"Back", "Pack", "Black", "Backup"},
	{"Restart", "Start", "Restore", "Reset"},
	{"Log In", "Log Out", "Sign In", "Sign Up"},
	{"Disk 1", "Disk 2", "Disk 3", "Disk 8", "Disk 11"},
	{"Not Now", "Now", "Set Up Later", "Later"},
	{"Erase", "Erased", "Eject", "Reject"},
	{"Open", "Reopen", "Open Anyway", "Opens"},
	{"Delete", "Deleted", "Select", "Deselect"},
	{"Mail", "Mall", "Main", "Fail"},
	{"Lock", "Unlock", "Look", "Clock"},
	{"Update to 15.1", "Update to 15.7", "Update to 151", "Update to 15"},
	{"Shut Down", "Sleep", "Skip", "Stop", "Step"},
	{"Move to Trash", "Empty Trash", "Trash"},
	{"Enable Location Services", "Disable Location Services", "Location"},
	{"Remember this password", "Remember my password", "Password"},
	{"Copy", "Copy Path", "Paste", "Past"},
	{"My name", "Name", "Update", "Date"},
	{"Quit", "Force Quit", "Quiet", "Quit All"},
}

var menuTitles = []string{"Finder", "File", "Edit", "View", "Format", "Window", "Help"}

// sentences hold the words of labels, often at their end, where a wrap leaves them alone on a line.
var sentences = []string{
	"Your changes will be lost if you don’t save.",
	"Do you want to allow this app to find devices on local networks?",
	"To continue installing the software you must agree.",
	"The computer needs a few minutes and will then restart.",
	"This item was downloaded from the Internet. Are you sure that you want it to open?",
	"Enter the name and password of an administrator to continue.",
	"All data on the volume is lost when you erase.",
	"You can change this in System Settings now or later.",
	"Some applications are still running and did not quit.",
	"An update is available for your Mac and is ready to install.",
}

// target is a label that was drawn, with the area in which a click hits it.
type target struct {
	text, kind string
	area       image.Rectangle
	isCovered  bool // by the pointer, so it need not be hit
}

// scene is a desktop with a menu bar, an open menu, an alert and a window of settings. Its sizes are in points.
type scene struct {
	t             *testing.T
	random        *rand.Rand
	picture       *image.RGBA
	scale         int // pixels to a point
	theme         theme
	regular, bold *opentype.Font
	unused        []string // labels that are not on the screen
	targets       []target
	sentences     []string
}

func loadFonts(t *testing.T) (regular, bold *opentype.Font) {
	files := [][]byte{goregular.TTF, gobold.TTF}
	if regular, bold, ok := strings.Cut(*fontFiles, ","); ok {
		files = [][]byte{must[[]byte](t)(os.ReadFile(regular)), must[[]byte](t)(os.ReadFile(bold))}
	}
	return must[*opentype.Font](t)(opentype.Parse(files[0])), must[*opentype.Font](t)(opentype.Parse(files[1]))
}

func must[T any](t *testing.T) func(T, error) T {
	return func(value T, err error) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// newScene draws the screen of a seed. Of each six seeds, three are dark and two are at 2x.
func newScene(t *testing.T, seed uint64) *scene {
	s := &scene{t: t, random: rand.New(rand.NewPCG(seed, 0)), theme: []theme{lightMode, darkMode}[seed%2], scale: []int{1, 1, 2}[seed%3]}
	s.regular, s.bold = loadFonts(t)
	sizes := []image.Point{{1280, 800}, {1440, 900}, {1920, 1080}}
	size := sizes[s.random.IntN(len(sizes))]
	s.picture = image.NewRGBA(image.Rectangle{Max: size.Mul(s.scale)})
	for _, i := range s.random.Perm(len(families))[:10] {
		s.unused = append(s.unused, families[i]...)
	}
	s.random.Shuffle(len(s.unused), func(i, j int) { s.unused[i], s.unused[j] = s.unused[j], s.unused[i] })

	s.drawWallpaper()
	s.drawMenuBar(size.X)
	s.drawMenu(image.Pt(20+s.random.IntN(40), 26))
	s.drawAlert(image.Pt(300+s.random.IntN(40), 60+s.random.IntN(size.Y-500)))
	s.drawSettings(image.Pt(640+s.random.IntN(size.X-1260), 60+s.random.IntN(size.Y-400)))
	s.drawPointer()
	return s
}

func (s *scene) drawWallpaper() {
	phase := s.random.Float64() * 2 * math.Pi
	bounds := s.picture.Rect
	for x := range bounds.Dx() {
		wave := math.Sin(phase + 6*float64(x)/float64(bounds.Dx()))
		horizon := int(float64(bounds.Dy()) * (0.7 + 0.15*wave))
		for y := range bounds.Dy() {
			shade := color.RGBA{uint8(90 + 60*wave), uint8(40 + 140*y/bounds.Dy()), 170, 255}
			if y > horizon {
				shade.G -= 40
				shade.B = 80
			}
			s.picture.SetRGBA(x, y, shade)
		}
	}
}

func (s *scene) pixels(area image.Rectangle) image.Rectangle {
	return image.Rectangle{area.Min.Mul(s.scale), area.Max.Mul(s.scale)}
}

// fill paints a rectangle with smooth round corners.
func (s *scene) fill(area image.Rectangle, radius int, colour color.RGBA) {
	area = s.pixels(area)
	r := float64(radius * s.scale)
	mask := image.NewAlpha(area)
	for y := area.Min.Y; y < area.Max.Y; y++ {
		for x := area.Min.X; x < area.Max.X; x++ {
			dx := max(0, r-float64(min(x-area.Min.X, area.Max.X-1-x))-0.5)
			dy := max(0, r-float64(min(y-area.Min.Y, area.Max.Y-1-y))-0.5)
			mask.SetAlpha(x, y, color.Alpha{uint8(255 * min(1, max(0, max(r, 0.5)+0.5-math.Hypot(dx, dy))))})
		}
	}
	draw.DrawMask(s.picture, area, image.NewUniform(colour), image.Point{}, mask, area.Min, draw.Over)
}

// panel paints a window or a control with its border.
func (s *scene) panel(area image.Rectangle, radius int, colour color.RGBA) {
	s.fill(area.Inset(-1), radius+1, s.theme.border)
	s.fill(area, radius, colour)
}

// kernedFace scales the kerning to the text's size. Package opentype does not, and so would draw letters over each other.
type kernedFace struct {
	font.Face
	pixels, unitsPerEm fixed.Int26_6
}

func (f kernedFace) Kern(a, b rune) fixed.Int26_6 { return f.Face.Kern(a, b) * f.pixels / f.unitsPerEm }

// face has no hinting, like the text of macOS.
func (s *scene) face(f *opentype.Font, size int) font.Face {
	face := must[font.Face](s.t)(opentype.NewFace(f, &opentype.FaceOptions{Size: float64(size * s.scale), DPI: 72}))
	return kernedFace{face, fixed.I(size * s.scale), fixed.Int26_6(f.UnitsPerEm())}
}

func (s *scene) width(face font.Face, text string) int {
	return font.MeasureString(face, text).Ceil() / s.scale
}

// write draws text from a point of its baseline, moved right by a random part of a pixel.
func (s *scene) write(face font.Face, at image.Point, colour color.RGBA, text string) {
	dot := fixed.P(at.X*s.scale, at.Y*s.scale)
	dot.X += fixed.Int26_6(s.random.IntN(64))
	(&font.Drawer{Dst: s.picture, Src: image.NewUniform(colour), Face: face, Dot: dot}).DrawString(text)
}

func (s *scene) nextLabel() string {
	label := s.unused[0]
	s.unused = s.unused[1:]
	return label
}

func (s *scene) addTarget(text, kind string, size int, area image.Rectangle) {
	s.targets = append(s.targets, target{text: text, kind: fmt.Sprintf("%s, %d px", kind, size), area: s.pixels(area)})
}

func (s *scene) drawMenuBar(width int) {
	s.fill(image.Rect(0, 0, width, 24), 0, s.theme.bar)
	s.fill(image.Rect(18, 5, 32, 19), 7, s.theme.text)
	x := 54
	for i, title := range menuTitles {
		face := s.face(s.regular, 13)
		if i == 0 {
			face = s.face(s.bold, 13)
		}
		s.write(face, image.Pt(x, 17), s.theme.text, title)
		end := x + s.width(face, title)
		s.addTarget(title, "menu bar", 13, image.Rect(x-8, 0, end+8, 24))
		x = end + 20
	}
	s.write(s.face(s.regular, 13), image.Pt(width-140, 17), s.theme.text, "Tue Sep 9  9:41 AM")
}

func (s *scene) drawMenu(at image.Point) {
	s.panel(image.Rect(0, 0, 220, 10+4*22).Add(at), 6, s.theme.window)
	for i := range 4 {
		row := image.Rect(5, 5+22*i, 215, 27+22*i).Add(at)
		colour, kind := s.theme.text, "menu item"
		if i == 1 {
			s.fill(row, 4, s.theme.blueFill)
			colour, kind = grey(255), "selected menu item"
		}
		label := s.nextLabel()
		s.write(s.face(s.regular, 13), row.Min.Add(image.Pt(10, 16)), colour, label)
		s.addTarget(label, kind, 13, row)
	}
}

// drawParagraph wraps a sentence, centres it between left and right, and returns the baseline of its last line.
func (s *scene) drawParagraph(face font.Face, pitch, left, right, y int, colour color.RGBA) int {
	sentence := sentences[s.random.IntN(len(sentences))]
	s.sentences = append(s.sentences, sentence)
	for words := strings.Fields(sentence); len(words) > 0; {
		count := 1
		for count < len(words) && s.width(face, strings.Join(words[:count+1], " ")) <= right-left {
			count++
		}
		line := strings.Join(words[:count], " ")
		y += pitch
		s.write(face, image.Pt((left+right-s.width(face, line))/2, y), colour, line)
		words = words[count:]
	}
	return y
}

// drawButton draws a button. Its style is 0 for plain, 1 for blue, 2 for grey and 3 for disabled.
func (s *scene) drawButton(area image.Rectangle, style, size int, label string) {
	fill, colour, kind := s.theme.button, s.theme.text, "button"
	switch style {
	case 1:
		fill, colour, kind = s.theme.blueFill, grey(255), "blue button"
	case 2:
		fill, colour, kind = s.theme.greyButton, grey(255), "grey button"
	case 3:
		colour, kind = s.theme.disabledText, "disabled button"
	}
	s.panel(area, 5, fill)
	face := s.face(s.regular, size)
	s.write(face, image.Pt((area.Min.X+area.Max.X-s.width(face, label))/2, (area.Min.Y+area.Max.Y)/2+size*3/8), colour, label)
	s.addTarget(label, kind, size, area)
}

func (s *scene) drawAlert(at image.Point) {
	s.panel(image.Rect(0, 0, 260, 370).Add(at), 10, s.theme.window)
	s.fill(image.Rect(98, 20, 162, 84).Add(at), 14, s.theme.blueFill)
	s.fill(image.Rect(116, 38, 144, 66).Add(at), 14, grey(255))
	margin := 16 + s.random.IntN(20)
	y := s.drawParagraph(s.face(s.bold, 13), 16, at.X+margin, at.X+260-margin, at.Y+96, s.theme.text)
	y = s.drawParagraph(s.face(s.regular, 11), 14, at.X+margin, at.X+260-margin, y+10, s.theme.text)
	for i, style := range s.random.Perm(4) {
		s.drawButton(image.Rect(at.X+16, y+16+34*i, at.X+244, y+44+34*i), style, 13, s.nextLabel())
	}
}

func (s *scene) drawSettings(at image.Point) {
	s.panel(image.Rect(0, 0, 610, 300).Add(at), 10, s.theme.window)
	for i, light := range []color.RGBA{{255, 95, 87, 255}, {254, 188, 46, 255}, {40, 200, 64, 255}} {
		s.fill(image.Rect(10+20*i, 8, 22+20*i, 20).Add(at), 6, light)
	}
	s.fill(image.Rect(0, 28, 610, 29).Add(at), 0, s.theme.border)
	s.drawParagraph(s.face(s.regular, 11), 14, at.X+20, at.X+220+s.random.IntN(100), at.Y+36, s.theme.secondaryText)
	for i, size := range []int{13, 13, 11} {
		s.drawCheckbox(at.Add(image.Pt(30, 100+22*i)), size)
	}
	s.drawTabs(at.Add(image.Pt(16, 262)))
	s.drawSidebarItem(at.Add(image.Pt(380, 44)), color.RGBA{255, 59, 48, 255})
	s.drawSidebarItem(at.Add(image.Pt(380, 74)), grey(20))
	label, face := s.nextLabel(), s.face(s.regular, 11)
	s.write(face, at.Add(image.Pt(380, 120)), s.theme.secondaryText, label)
	s.addTarget(label, "secondary label", 11, image.Rect(380, 108, 380+s.width(face, label), 124).Add(at))
	for row, size := range []int{11, 13} {
		x := 16
		for _, style := range s.random.Perm(4)[:3] {
			label := s.nextLabel()
			width := max(56, s.width(s.face(s.regular, size), label)+20)
			s.drawButton(image.Rect(x, 186+36*row, x+width, 186+36*row+size+7).Add(at), style, size, label)
			x += width + 12
		}
	}
}

// drawCheckbox draws a checkbox or a radio button, on or off, before the next label.
func (s *scene) drawCheckbox(at image.Point, size int) {
	box := image.Rect(0, 0, size, size).Add(at)
	radius := []int{3, size / 2}[s.random.IntN(2)]
	s.panel(box, radius, s.theme.button)
	if s.random.IntN(2) == 0 {
		s.panel(box, radius, s.theme.blueFill)
		s.fill(box.Inset(4), 2, grey(255))
	}
	label, face := s.nextLabel(), s.face(s.regular, size)
	s.write(face, at.Add(image.Pt(size+6, size-2)), s.theme.text, label)
	s.addTarget(label, "checkbox", size, image.Rect(0, -2, size+6+s.width(face, label), size+3).Add(at))
}

// drawTabs draws three labels in one frame, with only a faint divider between two.
func (s *scene) drawTabs(at image.Point) {
	face := s.face(s.regular, 13)
	labels := []string{s.nextLabel(), s.nextLabel(), s.nextLabel()}
	const padding = 6
	s.panel(image.Rect(0, 0, s.width(face, strings.Join(labels, ""))+6*padding+4, 24).Add(at), 6, s.theme.window)
	for i, label := range labels {
		tab := image.Rect(0, 0, s.width(face, label)+2*padding, 24).Add(at)
		if i > 0 {
			s.fill(image.Rect(0, 4, 1, 20).Add(at), 0, s.theme.border)
		}
		s.write(face, at.Add(image.Pt(padding, 17)), s.theme.text, label)
		s.addTarget(label, "tab", 13, tab)
		at.X = tab.Max.X + 1
	}
}

// drawSidebarItem draws the next label close behind a coloured icon, as in System Settings.
func (s *scene) drawSidebarItem(at image.Point, colour color.RGBA) {
	icon := image.Rect(0, 0, 20, 20).Add(at)
	s.fill(icon, 5, colour)
	s.fill(icon.Inset(4), 6, grey(255))
	s.fill(icon.Inset(6), 4, colour)
	label, face := s.nextLabel(), s.face(s.regular, 13)
	s.write(face, at.Add(image.Pt(25, 15)), s.theme.text, label)
	s.addTarget(label, "sidebar item", 13, image.Rect(0, -4, 25+s.width(face, label), 24).Add(at))
}

// drawPointer leaves the pointer on a button.
func (s *scene) drawPointer() {
	buttons := slices.DeleteFunc(slices.Clone(s.targets), func(t target) bool { return !strings.Contains(t.kind, "button") })
	area := buttons[s.random.IntN(len(buttons))].area
	s.drawArrow(boxOf(area).Center().Div(s.scale).Add(image.Pt(s.random.IntN(50)-30, s.random.IntN(10)-7)))
}

// drawArrow draws the pointer, black with a white outline.
func (s *scene) drawArrow(tip image.Point) {
	const length = 16
	for _, layer := range []struct {
		outline int
		colour  color.RGBA
	}{{1, grey(255)}, {0, grey(0)}} {
		for y := range length {
			s.fill(image.Rect(0, y, 1+y*2/3, y+1).Add(tip).Inset(-layer.outline), 0, layer.colour)
		}
	}
	arrow := s.pixels(image.Rect(0, 0, length*2/3, length).Add(tip).Inset(-2))
	for i, t := range s.targets {
		s.targets[i].isCovered = t.area.Overlaps(arrow)
	}
}
