package usernet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"runtime/debug"

	"cocoon-macos/internal/process"
	"cocoon-macos/internal/size"
)

// Command is the hidden command of the cocoon-macos binary that calls Main.
const Command = "usernet"

// The descriptors that Main inherits.
const (
	linkFD    = 3 + iota // connected to QEMU
	controlFD            // the private socket, listening
	logFD
	namesFD
	firstUnusedFD
)

// Files are what the network process needs, opened by its parent. It then needs no right to the state directory.
type Files struct{ Link, Control, Log, Names *os.File }

// Inherited returns the files in the order of their descriptors.
func (f Files) Inherited() []*os.File { return []*os.File{f.Link, f.Control, f.Log, f.Names} }

// Main is the network process. It reads its first Rules from standard input, and runs in the VM's folder.
// It returns nil when QEMU has ended.
func Main(ctx context.Context) error {
	process.DropInherited(firstUnusedFD)
	if err := process.RestrictSelf(); err != nil {
		return err
	}
	if err := process.ForbidFileChanges(); err != nil {
		return err
	}
	debug.SetMemoryLimit(memoryTarget)
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	watchMemory(maxLiveMemory, func() { fail(fmt.Errorf("the guest made its network hold over %s", size.Format(maxLiveMemory))) })
	runtime.GOMAXPROCS(1) // a guest's flood then takes one of the host's CPUs at most

	var rules Rules
	if err := json.NewDecoder(os.Stdin).Decode(&rules); err != nil {
		return fmt.Errorf("this command is run by a VM's supervisor, which sends it rules: %w", err)
	}
	cable, err := inherit(linkFD, net.FileConn)
	if err != nil {
		return err
	}
	listener, err := inherit(controlFD, net.FileListener)
	if err != nil {
		return err
	}
	control, ok := listener.(*net.UnixListener)
	if !ok {
		return errors.New("the private socket is no Unix socket")
	}
	n, err := newNetwork(cable, rules, surroundings{
		log:         &cappedLog{file: os.NewFile(logFD, "log")},
		names:       loadNames(os.NewFile(namesFD, "names")),
		nameServers: hostNameServers,
		isOnHost:    isOnHost,
	})
	if err != nil {
		return err
	}
	return n.run(ctx, control)
}

func inherit[T any](fd uintptr, convert func(*os.File) (T, error)) (T, error) {
	file := os.NewFile(fd, "socket")
	defer file.Close()
	return convert(file)
}
