package mcp

import (
	"context"
	"fmt"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/guest"
)

type computerInput struct {
	target
	Action          string   `json:"action" jsonschema:"What to do."`
	Coordinate      []int    `json:"coordinate,omitempty" jsonschema:"[x, y] in the screenshot, from its top left."`
	StartCoordinate []int    `json:"start_coordinate,omitempty" jsonschema:"[x, y] where a drag begins."`
	Path            [][]int  `json:"path,omitempty" jsonschema:"Each [x, y] that a drag passes on its way."`
	Region          []int    `json:"region,omitempty" jsonschema:"[x0, y0, x1, y1]: a top left and a bottom right in the screenshot."`
	Text            string   `json:"text,omitempty" jsonschema:"The text to type or to find, or the keys to press. For a click, a drag or a scroll: the modifiers to hold, such as shift or cmd+alt."`
	ScrollDirection string   `json:"scroll_direction,omitempty" jsonschema:"up, down, left or right."`
	ScrollAmount    *int     `json:"scroll_amount,omitempty" jsonschema:"The clicks of the wheel. 3 by default."`
	Repeat          *int     `json:"repeat,omitempty" jsonschema:"How many times to press the keys."`
	Duration        *float64 `json:"duration,omitempty" jsonschema:"Seconds, at most 100."`
	Partial         bool     `json:"partial,omitempty" jsonschema:"The text may be some words of a longer label."`
	Index           *int     `json:"index,omitempty" jsonschema:"Which of several matches to click, from 1 in reading order."`
}

// withoutZeros leaves out each number that is zero, since some models send every field.
func (in computerInput) withoutZeros() computerInput {
	in.ScrollAmount = nilIfZero(in.ScrollAmount)
	in.Repeat = nilIfZero(in.Repeat)
	in.Duration = nilIfZero(in.Duration)
	in.Index = nilIfZero(in.Index)
	return in
}

func nilIfZero[T int | float64](number *T) *T {
	if number == nil || *number == 0 {
		return nil
	}
	return number
}

// given returns the names of the fields that the call has, besides its VM and its action.
// An empty one does not count.
func (in computerInput) given() (names []string) {
	for _, field := range []struct {
		name  string
		given bool
	}{
		{"coordinate", len(in.Coordinate) > 0},
		{"start_coordinate", len(in.StartCoordinate) > 0},
		{"path", len(in.Path) > 0},
		{"region", len(in.Region) > 0},
		{"text", in.Text != ""},
		{"scroll_direction", in.ScrollDirection != ""},
		{"scroll_amount", in.ScrollAmount != nil},
		{"repeat", in.Repeat != nil},
		{"duration", in.Duration != nil},
		{"partial", in.Partial},
		{"index", in.Index != nil},
	} {
		if field.given {
			names = append(names, field.name)
		}
	}
	return names
}

// action is one thing that the computer tool does.
type action struct {
	name         string
	needs, takes []string // the fields that it must have, and those that it may
	help         string   // may be empty where the name says it all
	run          func(screen, context.Context, computerInput) (reply, error)
}

// actions returns the actions, under the names that models know from Anthropic's computer tool. Those for text are ours.
func actions() []action {
	of := strings.Fields
	return []action{
		{"screenshot", nil, nil, "", screen.screenshot},
		{"zoom", of("region"), nil, "an enlarged picture of a region, to read small print", screen.zoom},
		{"left_click", nil, of("coordinate text"), "", clicking(guest.Click{})},
		{"right_click", nil, of("coordinate text"), "", clicking(guest.Click{Button: "right"})},
		{"middle_click", nil, of("coordinate text"), "", clicking(guest.Click{Button: "middle"})},
		{"double_click", nil, of("coordinate text"), "", clicking(guest.Click{Double: true})},
		{"triple_click", nil, of("coordinate text"), "", clicking(guest.Click{Triple: true})},
		{"left_mouse_down", nil, of("coordinate"), "", clicking(guest.Click{Down: true})},
		{"left_mouse_up", nil, of("coordinate"), "", clicking(guest.Click{Up: true})},
		{"mouse_move", of("coordinate"), nil, "", screen.move},
		{"left_click_drag", of("coordinate"), of("start_coordinate path text"), "", screen.drag},
		{"scroll", of("scroll_direction"), of("scroll_amount coordinate text"), "", screen.scroll},
		{"cursor_position", nil, nil, "where this tool last put the pointer", screen.cursorPosition},
		{"type", of("text"), nil, "ASCII on a US keyboard, 16 characters a second; for long text use write_file", screen.typeText},
		{"key", of("text"), of("repeat"), "a key or a chord by xdotool's names, such as Return, Page_Down or cmd+shift+4; spaces separate several. The delete key of a Mac is BackSpace", screen.key},
		{"hold_key", of("text duration"), nil, "", screen.holdKey},
		{"wait", of("duration"), nil, "", screen.wait},
		{"read_text", nil, of("region"), "each line of text on the screen, read by OCR, with its coordinate and region", screen.readText},
		{"wait_for_text", of("text"), of("duration"), "wait until the screen shows these words, 30 seconds by default", screen.waitForText},
		{"click_text", of("text"), of("partial index"), "left-click the one button, menu item or label that has exactly these words", screen.clickText},
	}
}

// usage is a line such as "scroll(scroll_direction, coordinate?)".
func (a action) usage() string {
	fields := slices.Clone(a.needs)
	for _, field := range a.takes {
		fields = append(fields, field+"?")
	}
	return fmt.Sprintf("%s(%s)", a.name, strings.Join(fields, ", "))
}

// check refuses a field that the action would ignore, since the agent then expects something else to happen.
func (a action) check(in computerInput) error {
	given := in.given()
	for _, field := range a.needs {
		if !slices.Contains(given, field) {
			return fault.Invalid.Errorf("`%s` is missing; the action is %s", field, a.usage())
		}
	}
	for _, field := range given {
		if !slices.Contains(a.needs, field) && !slices.Contains(a.takes, field) {
			return fault.Invalid.Errorf("`%s` does not go with this action, which is %s", field, a.usage())
		}
	}
	return nil
}

func (s *server) addComputerTool(protocol *sdk.Server) {
	schema := schemaOf[computerInput]()
	lines := []string{fmt.Sprintf("Use a VM's screen, pointer and keyboard. Screenshots are at most %d pixels wide, and state their size. "+
		"Every coordinate and region is in the pixels of the screenshot. Without a coordinate, the pointer acts where it is. "+
		"Input returns no picture, so take a screenshot to see what it did. The actions, with ? for an optional field:", s.config.ScreenWidth)}
	for _, a := range actions() {
		schema.Properties["action"].Enum = append(schema.Properties["action"].Enum, a.name)
		lines = append(lines, strings.TrimSuffix("- "+a.usage()+": "+a.help, ": "))
	}
	addTool(s, protocol, &sdk.Tool{Name: "computer", Annotations: destroys(), Description: strings.Join(lines, "\n"), InputSchema: schema}, s.computer)
}

func (s *server) computer(ctx context.Context, in computerInput) (shown reply, err error) {
	in = in.withoutZeros()
	all := actions()
	chosen := all[slices.IndexFunc(all, func(a action) bool { return a.name == in.Action })] // the schema allows no other
	if err := chosen.check(in); err != nil {
		return nil, err
	}
	err = s.reach.whileRunning(ctx, in.VM, func(ctx context.Context, m *machine) error {
		if err := m.desktop.turn.Acquire(ctx, 1); err != nil {
			return context.Cause(ctx)
		}
		defer m.desktop.turn.Release(1)
		shown, err = chosen.run(screen{engine: s.engine, vm: m.name, width: s.config.ScreenWidth, desktop: &m.desktop}, ctx, in)
		return err
	})
	return shown, err
}
