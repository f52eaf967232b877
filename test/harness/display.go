package harness

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"image"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Display shows pictures on the screen of a VM that runs no guest. It plays the guest's driver, through QEMU's qtest protocol.
type Display struct {
	tb     testing.TB
	socket string
}

// WithDisplay is WithHaltingFirmware for one VM at a time, on whose screen the test draws.
func (h *Host) WithDisplay() (*Host, Display) {
	h.TB.Helper()
	folder := Must[string](h.TB)(os.MkdirTemp("", "display")) // a test's own folder may be too deep for a socket
	h.TB.Cleanup(func() { _ = os.RemoveAll(folder) })
	socket := filepath.Join(folder, "qtest")
	drawn := h.withFirmware(HaltingFirmware(h.TB), "-qtest", "unix:"+socket+",server=on,wait=off", "-qtest-log", "none")
	return drawn, Display{h.TB, socket}
}

// Show gives the screen the size and the pixels of a picture, whose width is a multiple of 8.
func (d Display) Show(picture *image.RGBA) {
	d.tb.Helper()
	conn := Must[net.Conn](d.tb)(net.Dial("unix", d.socket))
	defer conn.Close()
	Check(d.tb, conn.SetDeadline(time.Now().Add(Patience)))
	replies := bufio.NewReader(conn)
	send := func(format string, args ...any) {
		Must[int](d.tb)(fmt.Fprintf(conn, format+"\n", args...))
		if reply := Must[string](d.tb)(replies.ReadString('\n')); reply != "OK\n" {
			d.tb.Fatalf("QEMU answered %q to %q", reply, format)
		}
	}
	configure := func(register, value uint32) {
		const adapter = 1<<31 | 3<<11 // PCI slot 3
		send("outl 0xcf8 %d", adapter|register)
		send("outl 0xcfc %d", value)
	}
	setMode := func(register, value int) { // of Bochs's VBE extensions
		send("outw 0x1ce %d", register)
		send("outw 0x1cf %d", value)
	}

	const framebuffer = 0xe000_0000
	configure(0x14, framebuffer) // BAR 1
	configure(0x04, 2)           // answer to memory accesses
	size := picture.Bounds().Size()
	setMode(4, 0) // off
	setMode(1, size.X)
	setMode(2, size.Y)
	setMode(3, 32)          // bits a pixel
	setMode(4, 0x41)        // on, with a linear framebuffer
	send("outb 0x3c0 0x20") // the VGA attribute controller takes an index and a value in turn; this index ends the blanking
	send("outb 0x3c0 0")

	const chunk = 16 << 10
	pixels := make([]byte, 0, len(picture.Pix))
	for i := 0; i < len(picture.Pix); i += 4 {
		pixels = append(pixels, picture.Pix[i+2], picture.Pix[i+1], picture.Pix[i], 0)
	}
	for start := 0; start < len(pixels); start += chunk {
		part := pixels[start:min(start+chunk, len(pixels))]
		send("b64write %d %d %s", framebuffer+start, len(part), base64.StdEncoding.EncodeToString(part))
	}
}
