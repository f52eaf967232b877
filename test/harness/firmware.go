package harness

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cocoon-macos/internal/host"
)

// Emulating OVMF takes half of a boot's time, and all of a CPU while it finds nothing to boot.
// A test whose subject is neither the firmware nor the boot disk uses one of these in its place.

// qboot is the minimal firmware that comes with QEMU. It starts the kernel that -kernel names.
const qboot = "/usr/share/qemu/qboot.rom"

// WithDirectBoot returns the same Host with a QEMU that starts the stand-in's kernel itself.
// The kernel finds its root on the VM's disks as usual. The guest has no screen.
func (h *Host) WithDirectBoot() *Host {
	h.TB.Helper()
	files := strings.TrimSuffix(Standin(h.TB), ".qcow2")
	cmdline := strings.TrimSpace(string(Must[[]byte](h.TB)(os.ReadFile(files + ".cmdline"))))
	// On one thread the emulator is quicker, and no CPU spins while it waits for another.
	oneThread := h.WithQEMUWrapper(`set -- "${@/#tcg/tcg,thread=single}"`)
	return oneThread.withFirmware(qboot, "-kernel", files+".kernel", "-initrd", files+".initrd", "-append", cmdline)
}

// WithHaltingFirmware returns the same Host with VMs that halt at once, and so cost no CPU time.
func (h *Host) WithHaltingFirmware() *Host {
	h.TB.Helper()
	return h.withFirmware(HaltingFirmware(h.TB))
}

// HaltingFirmware returns that firmware's file, for a VM that is to have it as its own.
func HaltingFirmware(tb testing.TB) string { return firmwareOf(tb, haltForever) }

// WithResettingFirmware returns the same Host with VMs that reset several times a second.
func (h *Host) WithResettingFirmware() *Host {
	h.TB.Helper()
	const delay = 50_000_000
	code := slices.Concat(
		binary.LittleEndian.AppendUint32([]byte{0x66, 0xb9}, delay), // mov ecx, delay
		[]byte{0x67, 0xe2, 0xfd},                                    // loop on the spot until ecx is 0
		[]byte{0xba, 0xf9, 0x0c},                                    // mov dx, 0xcf9: the chipset's reset register
		[]byte{0xb0, 0x06},                                          // mov al, 6
		[]byte{0xee},                                                // out dx, al
		[]byte{0xf4},                                                // hlt
	)
	return h.withFirmware(firmwareOf(h.TB, code))
}

// firmwareOf returns a flash image that runs up to 16 bytes of 16-bit code.
func firmwareOf(tb testing.TB, code []byte) string {
	tb.Helper()
	flash := make([]byte, 128<<10)
	resetVector := len(flash) - 16
	copy(flash[resetVector:], code)
	path := filepath.Join(tb.TempDir(), "firmware.fd")
	Check(tb, os.WriteFile(path, flash, 0o644))
	return path
}

// withFirmware changes QEMU's arguments and no setting, so it also suits VMs that the API or a node makes.
func (h *Host) withFirmware(path string, moreArgs ...string) *Host {
	h.TB.Helper()
	ovmf, _, err := host.OVMF()
	Check(h.TB, err)
	var more []string
	for _, arg := range moreArgs {
		more = append(more, quote(arg))
	}
	// A run that only asks QEMU a question names no firmware, and stays as it is.
	const script = `ovmf=%s firmware=%s
if [[ $* == *"$ovmf"* ]]; then set -- "${@/"$ovmf"/"$firmware"}" %s; fi`
	return h.WithQEMUWrapper(fmt.Sprintf(script, quote(ovmf), quote(path), strings.Join(more, " ")))
}
