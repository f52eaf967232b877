package qemu

import (
	"context"
	"io"
	"net"
	"os"
	"syscall"
	"time"
)

// vncTimeout is how long QEMU gets for one short exchange over VNC.
const vncTimeout = 30 * time.Second

// OpenVNC returns a VNC connection that needs no listener and asks for no password.
// It outlives the Monitor.
func (m *Monitor) OpenVNC(ctx context.Context) (net.Conn, error) {
	syscall.ForkLock.RLock()
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(pair[0])
		syscall.CloseOnExec(pair[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, err
	}
	ours := os.NewFile(uintptr(pair[0]), "vnc")
	theirs := os.NewFile(uintptr(pair[1]), "vnc")
	defer ours.Close()
	defer theirs.Close()
	name, err := m.passFile(ctx, theirs)
	if err != nil {
		return nil, err
	}
	err = do(ctx, m, "add_client", struct {
		Protocol string `json:"protocol"`
		Name     string `json:"fdname"`
		SkipAuth bool   `json:"skipauth"`
	}{"vnc", name, true})
	if err != nil {
		return nil, err
	}
	return net.FileConn(ours)
}

// ReleaseKeys lets go of the keys that VNC viewers hold down. QEMU does that whenever a viewer leaves.
func (m *Monitor) ReleaseKeys(ctx context.Context) error {
	vnc, err := m.OpenVNC(ctx)
	if err != nil {
		return err
	}
	defer vnc.Close()
	if err := vnc.SetDeadline(time.Now().Add(vncTimeout)); err != nil {
		return err
	}
	if err := vnc.(*net.UnixConn).CloseWrite(); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, vnc) // until QEMU has closed its end
	return err
}

// CapsLock reports whether the guest has lit the Caps Lock light. QMP cannot tell, so it asks over VNC.
func (m *Monitor) CapsLock(ctx context.Context) (bool, error) {
	vnc, err := m.OpenVNC(ctx)
	if err != nil {
		return false, err
	}
	defer vnc.Close()
	if err := vnc.SetDeadline(time.Now().Add(vncTimeout)); err != nil {
		return false, err
	}
	return readCapsLock(vnc)
}
