package api

import (
	"image"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/vocab"
)

func (s *Server) screenRoutes() []route {
	return []route{
		{"GET /v1/vms/{name}/screen", "vmScreen", "Open a WebSocket that speaks VNC", socketOp(s.engine.DialScreen)},
		{"GET /v1/vms/{name}/screenshot", "vmScreenshot", "Get a picture of the screen", rawOp(pngType, s.screenshot)},
		{"POST /v1/vms/{name}/type", "vmType", "Type text on a US keyboard", jsonOp(s.typeText)},
		{"POST /v1/vms/{name}/key", "vmKey", "Press keys and chords", jsonOp(s.pressKeys)},
		{"POST /v1/vms/{name}/click", "vmClick", "Click, drag or scroll", jsonOp(s.click)},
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

type typeRequest struct {
	Text     string       `json:"text"`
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
	Keys []string `json:"keys" jsonschema:"pressed in turn, such as cmd-space or enter"`
}

func (s *Server) pressKeys(c *call, in keyRequest) (none, error) {
	return none{}, s.engine.PressKeys(c.ctx, c.vmName, in.Keys)
}

// pixel is a place on the screenshot. A coordinate that is left out must not become a click in the corner.
type pixel struct {
	X *int `json:"x"`
	Y *int `json:"y"`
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
	pixel
	Button string `json:"button,omitempty" jsonschema:"left, which is the default, right or middle"`
	Double bool   `json:"double,omitempty"`
	DragTo *pixel `json:"drag_to,omitempty"`
	Scroll *int   `json:"scroll,omitempty" jsonschema:"steps of the wheel: down, or up if negative"`
}

func (s *Server) click(c *call, in clickRequest) (none, error) {
	at, err := in.point()
	if err != nil {
		return none{}, err
	}
	click := guest.Click{At: at, Button: in.Button, Double: in.Double, Scroll: in.Scroll}
	if in.DragTo != nil {
		to, err := in.DragTo.point()
		if err != nil {
			return none{}, vocab.About("drag_to", err)
		}
		click.DragTo = &to
	}
	return none{}, s.engine.Click(c.ctx, c.vmName, click)
}
