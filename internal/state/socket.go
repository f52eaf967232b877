package state

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"cocoon-macos/internal/wait"
)

// viaFolder calls use with a short name for path. A socket's address ends at
// 107 bytes, and a state directory may be deeper than that.
func viaFolder[T any](path string, use func(short string) (T, error)) (T, error) {
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		var none T
		return none, err
	}
	defer folder.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), filepath.Base(path)))
}

// DialSocket connects to the Unix socket at path, waiting while its queue is full.
func DialSocket(ctx context.Context, path string) (*net.UnixConn, error) {
	return viaFolder(path, func(short string) (*net.UnixConn, error) {
		for {
			conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: short})
			if !errors.Is(err, syscall.EAGAIN) {
				return conn, err
			}
			if err := wait.Sleep(ctx, 2*time.Millisecond); err != nil {
				return nil, err
			}
		}
	})
}

// ListenSocket replaces path with a listening Unix socket, for a child to inherit.
func ListenSocket(path string) (*os.File, error) {
	_ = os.Remove(path)
	return viaFolder(path, func(short string) (*os.File, error) {
		listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: short})
		if err != nil {
			return nil, err
		}
		listener.SetUnlinkOnClose(false)
		defer listener.Close()
		return listener.File()
	})
}
