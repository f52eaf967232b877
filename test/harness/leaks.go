package harness

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"cocoon-macos/internal/image"
	"cocoon-macos/internal/process"
	"cocoon-macos/internal/state"
)

// Process is a process that works for a state directory.
type Process struct {
	process.ID
	Args []string
}

// Processes returns the QEMUs, supervisors and helpers of the state directory.
func (h *Host) Processes() (found []Process) {
	folders, _ := filepath.Glob("/proc/[0-9]*")
	for _, folder := range folders {
		line, _ := os.ReadFile(filepath.Join(folder, "cmdline"))
		cwd, _ := os.Readlink(filepath.Join(folder, "cwd"))
		if !strings.Contains(string(line), "\x00"+h.Dir+"\x00") && cwd != h.Dir && !strings.HasPrefix(cwd, h.Dir+"/") {
			continue
		}
		pid, _ := strconv.Atoi(filepath.Base(folder))
		if id, err := process.Identify(pid); err == nil && id.Alive() {
			found = append(found, Process{id, strings.Split(strings.TrimSuffix(string(line), "\x00"), "\x00")})
		}
	}
	return found
}

// Supervisor returns the supervisor of a running VM.
func (h *Host) Supervisor(name string) process.ID {
	h.TB.Helper()
	return h.background("supervise", name)
}

// Network returns the network process of a running user-mode VM.
func (h *Host) Network(name string) process.ID {
	h.TB.Helper()
	return h.background("usernet", name)
}

// Fetchers returns the processes that download layers for guests.
func (h *Host) Fetchers() (found []process.ID) {
	for _, p := range h.Processes() {
		if len(p.Args) > 1 && p.Args[1] == "fetch" {
			found = append(found, p.ID)
		}
	}
	return found
}

func (h *Host) background(command, name string) process.ID {
	h.TB.Helper()
	for _, p := range h.Processes() {
		if len(p.Args) > 2 && p.Args[1] == command && p.Args[len(p.Args)-1] == name {
			return p.ID
		}
	}
	h.TB.Fatalf("vm %q has no process %s", name, command)
	return process.ID{}
}

// Kill signals a process and waits for it to end.
func Kill(tb testing.TB, id process.ID, signal syscall.Signal) {
	tb.Helper()
	Check(tb, id.Signal(signal))
	Eventually(tb, "a process to end", func() bool { return !id.Alive() })
}

// Files lists a folder of the state directory, such as "layers".
func (h *Host) Files(folder string) []string {
	h.TB.Helper()
	return Must[[]string](h.TB)(state.Names(filepath.Join(h.Dir, folder)))
}

// Layers lists the layers and the saved RAM, without their seals.
func (h *Host) Layers() []string {
	h.TB.Helper()
	return slices.DeleteFunc(h.Files("layers"), func(name string) bool { return filepath.Ext(name) == ".seal" })
}

// NoVMLeft checks that there is no VM, no process, and nothing for gc to find.
func (h *Host) NoVMLeft() {
	h.TB.Helper()
	for _, folder := range []string{"machines", "networks", "leases"} {
		if left := h.Files(folder); len(left) > 0 {
			h.TB.Errorf("%s still holds %q", folder, left)
		}
	}
	if garbage := h.OK("gc", "--dry-run"); strings.Contains(garbage, "layers/") {
		h.TB.Errorf("layers are left:\n%s", garbage)
	}
	h.noProcessLeft()
}

func (h *Host) noProcessLeft() {
	h.TB.Helper()
	if await(30*time.Second, func() bool { return len(h.Processes()) == 0 }) {
		return
	}
	for _, p := range h.Processes() {
		h.TB.Errorf("process %d is left: %.100q", p.PID, p.Args)
		_ = p.Signal(syscall.SIGKILL)
	}
}

func (h *Host) removeAll() {
	if names, _ := state.Names(filepath.Join(h.Dir, "machines")); len(names) > 0 {
		if result := h.Run(append([]string{"vm", "rm", "--force"}, names...)...); result.Code != 0 {
			h.TB.Errorf("cannot remove the test's VMs: %s", result.Stderr)
		}
	}
	if downloads, _ := state.Names(filepath.Join(h.Dir, "downloads")); len(downloads) > 0 { // they go on for their images
		for _, stored := range JSON[[]image.View](h, "image", "list", "-o", "json") {
			h.OK("image", "rm", stored.Name)
		}
	}
	h.noProcessLeft()
}
