//go:build !linux

package nfs

import (
	"context"
	"errors"
	"net"
)

// Serve fails, since only Linux can serve a folder.
func Serve(context.Context, net.Listener, Share) error {
	return errors.New("sharing a folder needs Linux")
}
