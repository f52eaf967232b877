package guest_test

import (
	"encoding/binary"
	"fmt"
	"image"
	"image/png"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"cocoon-macos/test/harness"
)

func screenOf(t *testing.T, h *harness.Host) image.Image {
	return harness.Must[image.Image](t)(png.Decode(strings.NewReader(h.Run("vm", "screenshot", mac, "-").Stdout)))
}

func screenshot(t *testing.T, h *harness.Host) {
	h.OK(execArgs("--sudo", "sh", "-c", `printf '\033[41m\033[2J' >/dev/tty1`)...)
	harness.Eventually(t, "a red screen", func() bool {
		screen := screenOf(t, h)
		red, green, blue, _ := screen.At(screen.Bounds().Dx()/2, screen.Bounds().Dy()/2).RGBA()
		return red > 0x8000 && green == 0 && blue == 0
	})
	file := t.TempDir() + "/screen.png"
	// A file under TMPDIR would outlast a kill, where gc does not look.
	h.With("TMPDIR="+t.TempDir()+"/absent").Prints("", "vm", "screenshot", mac, file)
	saved := harness.Must[image.Image](t)(png.Decode(strings.NewReader(readFile(t, file))))
	expect(t, "the file's size", saved.Bounds(), screenOf(t, h).Bounds())
	expect(t, "to a terminal", atTerminal(t, h, "vm", "screenshot", mac, "-").exitCode(), 2)
}

// event is Linux's input_event.
type event struct {
	Time       [16]byte
	Kind, Code uint16
	Value      int32
}

const (
	keyEvent, wheelEvent, positionEvent = 1, 2, 3
	repeated                            = 2
	wheelAxis                           = 8
)

// listen returns what the guest's kernel has got from a USB device so far.
func listen(t *testing.T, h *harness.Host, device string) func() []event {
	running, output := startUntilLine(t, h, execArgs("sh", "-c", "exec </dev/input/"+device+"; echo open; exec cat")...)
	t.Cleanup(func() {
		harness.Check(t, running.Process.Signal(syscall.SIGTERM))
		running.Result()
	})
	heard := record(output)
	return func() []event {
		data := []byte(heard.String())
		events := make([]event, len(data)/binary.Size(event{}))
		harness.Must[int](t)(binary.Decode(data, binary.LittleEndian, events))
		return events
	}
}

func keyboard(t *testing.T, h *harness.Host) {
	// A stalled guest would take a key for held, and repeat it.
	h.OK(execArgs("--sudo", "sh", "-c", `printf '\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\24\0\0\0\0\0\0\0' >/dev/input/keyboard`)...)
	events := listen(t, h, "keyboard")
	keys := func() (changes []string) {
		for _, e := range events() {
			if e.Kind == keyEvent && e.Value != repeated {
				changes = append(changes, fmt.Sprint(int32(e.Code)*(2*e.Value-1))) // negative when let go
			}
		}
		return changes
	}
	awaitKeys := func(count int) {
		harness.Eventually(t, "key events", func() bool { return len(keys()) >= count })
	}

	h.Says(2, "character 4 of the text", "vm", "type", mac, "café")
	h.Says(2, `"cmd-nope" is not a key`, "vm", "key", mac, "a", "cmd-nope")
	h.OK("vm", "key", mac, "cmd-space", "ctrl+shift+Home", "enter")
	awaitKeys(12)
	expect(t, "the chords, with nothing before them", strings.Join(keys(), " "), "125 57 -57 -125 29 42 102 -102 -42 -29 28 -28")

	// The pointer's modifiers, and the shift of a sideways scroll, come through the keyboard.
	for _, c := range []struct{ command, adds string }{
		{"key KP_Enter super+Page_Down", "96 -96 125 109 -109 -125"},
		{"key Shift_R --repeat 2", "54 -54 54 -54"},
		{"key Control_L --hold 300ms", "29 -29"},
		{"click 5 5 --modifiers cmd,alt", "125 56 -56 -125"},
		{"click 5 5 --scroll-x 1", "42 -42"},
	} {
		before := len(keys())
		words := strings.Fields(c.command)
		h.OK(slices.Concat([]string{"vm", words[0], mac}, words[1:])...)
		awaitKeys(before + len(strings.Fields(c.adds)))
		expect(t, c.command, strings.Join(keys()[before:], " "), c.adds)
	}
	count := len(keys())
	h.OK("vm", "key", mac, "enter") // ends the line that Page_Down wrote to
	awaitKeys(count + 2)

	var every []byte
	for character := byte(' '); character <= '~'; character++ {
		every = append(every, character)
	}
	// Each part fits QEMU's queue, so that no stall of a busy machine can lose a key.
	for part := range slices.Chunk(every, 4) {
		count := len(keys()) + 2*len(part)
		for _, character := range part {
			if character >= 'A' && character <= 'Z' || strings.IndexByte(`!@#$%^&*()~_+{}|:"<>?`, character) >= 0 {
				count += 2
			}
		}
		h.OK("vm", "type", mac, "--interval", "2ms", "--", string(part))
		awaitKeys(count)
	}
	expect(t, "from stdin", runWithInput(h, "\tend\r\n", "vm", "type", mac, "-"), harness.Result{})
	typed := h.Shell(mac, `until grep -q end /run/typed; do sleep 0.1; done; printf '['; tail -n 1 /run/typed`)
	expect(t, "the line on the console", typed, "["+string(every)+"\tend")
}

func pointer(t *testing.T, h *harness.Host) {
	size := screenOf(t, h).Bounds().Size()
	events := listen(t, h, "tablet")
	// actions lists presses, releases and turns of the wheel, each with its pixel, and then where the pointer rests.
	actions := func() string {
		var list strings.Builder
		var at [2]int
		var pending []string
		for _, e := range events() {
			switch {
			case e.Kind == positionEvent:
				at[e.Code] = int(e.Value) * []int{size.X, size.Y}[e.Code] / 0x8000
			case e.Kind == keyEvent:
				pending = append(pending, []string{"left", "right", "middle"}[e.Code-0x110]+[]string{"-up", "-down"}[e.Value])
			case e.Kind == wheelEvent && e.Code == wheelAxis:
				pending = append(pending, slices.Repeat([]string{"wheel-up"}, max(0, int(e.Value)))...)
				pending = append(pending, slices.Repeat([]string{"wheel-down"}, max(0, int(-e.Value)))...)
			case e.Kind == 0: // the end of one report
				for _, action := range pending {
					fmt.Fprint(&list, action, at, " ")
				}
				pending = nil
			}
		}
		return list.String() + fmt.Sprint(at)
	}
	right, bottom := strconv.Itoa(size.X-1), strconv.Itoa(size.Y-1)
	h.Says(2, "is off the", "vm", "click", mac, strconv.Itoa(size.X), "0")
	// The tablet's only relative axis is the vertical wheel (bits 8 and 11), so it cannot scroll sideways by itself.
	axes := h.Shell(mac, `cat /sys/class/input/$(basename $(readlink /dev/input/tablet))/device/capabilities/rel`)
	expect(t, "the tablet's relative axes", axes, "900")
	var history strings.Builder
	for _, c := range []struct{ command, adds, rests string }{
		{"move " + right + " " + bottom, "", "[" + right + " " + bottom + "]"},
		{"click 0 0", "left-down[0 0] left-up[0 0] ", "[0 0]"},
		{"click 101 57 --button right", "right-down[101 57] right-up[101 57] ", "[101 57]"},
		{"click 7 9 --double", strings.Repeat("left-down[7 9] left-up[7 9] ", 2), "[7 9]"},
		{"click 20 30 --drag-to 333,222", "left-down[20 30] left-up[333 222] ", "[333 222]"},
		{"click 40 50 --scroll 2", "wheel-down[40 50] wheel-down[40 50] ", "[40 50]"},
		{"click 41 51 --scroll -1", "wheel-up[41 51] ", "[41 51]"},
		{"click 42 52 --scroll-x -1", "wheel-up[42 52] ", "[42 52]"},
		{"click 8 9 --triple", strings.Repeat("left-down[8 9] left-up[8 9] ", 3), "[8 9]"},
		{"click 20 30 --via 90,30 --drag-to 90,80", "left-down[20 30] left-up[90 80] ", "[90 80]"},
		{"click --down --button middle", "middle-down[90 80] ", "[90 80]"},
		{"move 200 100", "", "[200 100]"},
		{"click --up --button middle", "middle-up[200 100] ", "[200 100]"},
	} {
		words := strings.Fields(c.command)
		h.OK(slices.Concat([]string{"vm", words[0], mac}, words[1:])...)
		history.WriteString(c.adds)
		harness.Eventually(t, c.command, func() bool {
			got := actions()
			return strings.HasSuffix(got, c.rests) && strings.Count(got, "[") > strings.Count(history.String(), "[")
		})
		expect(t, c.command, actions(), history.String()+c.rests)
	}
}
