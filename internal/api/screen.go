package api

import (
	"image"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/ocr"
	"cocoon-macos/internal/vocab"
)

func (s *Server) screenRoutes() []route {
	return []route{
		{"GET /v1/vms/{name}/screen", "vmScreen", "Open a WebSocket that speaks VNC", socketOp(s.engine.DialScreen)},
		{"GET /v1/vms/{name}/screenshot", "vmScreenshot", "Get a picture of the screen", rawOp(pngType, s.screenshot)},
		{"GET /v1/vms/{name}/text", "vmText", "Read the text on the screen, with its boxes", jsonOp(s.readScreen)},
		{"POST /v1/vms/{name}/type", "vmType", "Type text on a US keyboard", jsonOp(s.typeText)},
		{"POST /v1/vms/{name}/key", "vmKey", "Press keys and chords", jsonOp(s.pressKeys)},
		{"POST /v1/vms/{name}/click", "vmClick", "Click, drag or scroll at a pixel or on a label", jsonOp(s.click)},
		{"POST /v1/vms/{name}/move", "vmMove", "Move the pointer", jsonOp(s.move)},
	}
}

type screenshotQuery struct {
	Width int `json:"width,omitempty" jsonschema:"scale it down to at most this many pixels across"`
}

func (s *Server) screenshot(c *call, in screenshotQuery) error {
	picture, err := s.engine.Screenshot(c.ctx, c.vmName, in.Width)
	if err != nil {
		return err
	}
	return c.writeBody(picture)
}

func (s *Server) readScreen(c *call, _ none) (ocr.Screen, error) {
	return s.engine.ReadScreen(c.ctx, c.vmName)
}

type typeRequest struct {
	Text     string       `json:"text" jsonschema:"printable ASCII, tabs and line breaks; up to 64 KiB"`
	Interval durationText `json:"interval,omitempty" jsonschema:"from one character to the next; 60ms if left out"`
}

func (s *Server) typeText(c *call, in typeRequest) (none, error) {
	interval, err := in.Interval.duration("interval", guest.KeyInterval)
	if err != nil {
		return none{}, err
	}
	return none{}, s.engine.Type(c.ctx, c.vmName, in.Text, interval)
}

type keyRequest struct {
	Keys   []string     `json:"keys" jsonschema:"pressed in turn, such as cmd-space, enter, or xdotool's alt+Tab"`
	Repeat *int         `json:"repeat,omitempty" jsonschema:"press them all this many times, up to 1000; once if left out"`
	Hold   durationText `json:"hold,omitempty" jsonschema:"keep the one chord down for this long, up to 100s"`
}

func (s *Server) pressKeys(c *call, in keyRequest) (none, error) {
	hold, err := in.Hold.duration("hold", 0)
	if err != nil {
		return none{}, err
	}
	return none{}, s.engine.PressKeys(c.ctx, c.vmName, guest.Keys{Chords: in.Keys, Repeat: in.Repeat, Hold: hold})
}

// pixel is a place on the screenshot. A coordinate that is left out must not become a click in the corner.
type pixel struct {
	X *int `json:"x" jsonschema:"pixels from the left edge of the screenshot"`
	Y *int `json:"y" jsonschema:"pixels from the top edge of the screenshot"`
}

func (p pixel) point() (image.Point, error) {
	if p.X == nil || p.Y == nil {
		return image.Point{}, fault.Invalid.Errorf("give both x and y, in pixels of the screenshot")
	}
	return image.Pt(*p.X, *p.Y), nil
}

func (s *Server) move(c *call, in pixel) (none, error) {
	to, err := in.point()
	if err != nil {
		return none{}, err
	}
	return none{}, s.engine.MovePointer(c.ctx, c.vmName, to)
}

type clickRequest struct {
	X         *int     `json:"x,omitempty" jsonschema:"pixels from the left edge of the screenshot; x and y may be left out with text, down or up"`
	Y         *int     `json:"y,omitempty" jsonschema:"pixels from the top edge of the screenshot"`
	Text      *string  `json:"text,omitempty" jsonschema:"a whole label on the screen, in place of x and y; nothing is clicked unless it is there once"`
	Partial   bool     `json:"partial,omitempty" jsonschema:"the text may be some words of a longer label"`
	Index     *int     `json:"index,omitempty" jsonschema:"which of several matches of the text, from 1 in reading order"`
	Button    string   `json:"button,omitempty" jsonschema:"left, which is the default, right or middle"`
	Modifiers []string `json:"modifiers,omitempty" jsonschema:"keys to hold meanwhile: cmd, ctrl, alt or shift"`
	Double    bool     `json:"double,omitempty" jsonschema:"click twice"`
	Triple    bool     `json:"triple,omitempty" jsonschema:"click three times"`
	Down      bool     `json:"down,omitempty" jsonschema:"press the button and leave it down, so that a move drags"`
	Up        bool     `json:"up,omitempty" jsonschema:"let the button go"`
	DragTo    *pixel   `json:"drag_to,omitempty" jsonschema:"hold the button, and let it go at this pixel"`
	Via       []pixel  `json:"via,omitempty" jsonschema:"up to 100 pixels that the drag passes on its way"`
	Scroll    *int     `json:"scroll,omitempty" jsonschema:"steps of the wheel: down, or up if negative"`
	ScrollX   *int     `json:"scroll_x,omitempty" jsonschema:"steps of the wheel with shift held: right, or left if negative"`
}

// action returns the click without its place.
func (in clickRequest) action() (guest.Click, error) {
	click := guest.Click{
		Button: in.Button, Modifiers: in.Modifiers, Double: in.Double, Triple: in.Triple,
		Down: in.Down, Up: in.Up, Scroll: in.Scroll, ScrollX: in.ScrollX,
	}
	if in.DragTo != nil {
		to, err := in.DragTo.point()
		if err != nil {
			return click, vocab.About("drag_to", err)
		}
		click.DragTo = &to
	}
	for _, via := range in.Via {
		point, err := via.point()
		if err != nil {
			return click, vocab.About("via", err)
		}
		click.Via = append(click.Via, point)
	}
	return click, nil
}

func (s *Server) click(c *call, in clickRequest) (none, error) {
	click, err := in.action()
	if err != nil {
		return none{}, err
	}
	hasPixel := in.X != nil || in.Y != nil
	switch {
	case in.Text != nil && hasPixel:
		return none{}, vocab.About("text", fault.Invalid.Errorf("give text, or x and y, not both"))
	case in.Text != nil:
		_, _, err := s.engine.ClickText(c.ctx, c.vmName, ocr.Query{Phrase: *in.Text, Partial: in.Partial, Index: in.Index}, click)
		return none{}, err
	case in.Partial || in.Index != nil:
		return none{}, vocab.About("text", fault.Invalid.Errorf("partial and index go with text"))
	case !hasPixel && (in.Down || in.Up):
		return none{}, s.engine.Click(c.ctx, c.vmName, click)
	}
	at, err := pixel{in.X, in.Y}.point()
	if err != nil {
		return none{}, err
	}
	click.At = &at
	return none{}, s.engine.Click(c.ctx, c.vmName, click)
}
