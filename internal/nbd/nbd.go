// Package nbd serves one read-only file by the Network Block Device protocol. It answers reads in any order,
// so a slow one holds up no other. It knows nothing of images.
package nbd

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
)

// Export is the file to serve, under any name that a client asks for.
type Export struct {
	Size int64
	// Read fills p from offset, which is within the file. It is called from many goroutines.
	// The client sees any error as EIO.
	Read func(ctx context.Context, p []byte, offset int64) error
}

// errGoodbye is how a client ends a connection in good order.
var errGoodbye = errors.New("the client has left")

// Serve serves one connection until it or ctx ends, and closes it. A client that leaves is no error.
func (e Export) Serve(ctx context.Context, conn net.Conn) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer conn.Close()
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	in := bufio.NewReader(conn)
	err := e.negotiate(in, conn)
	if err == nil {
		err = e.transmit(ctx, in, conn)
	}
	if errors.Is(err, errGoodbye) || errors.Is(err, io.EOF) || ctx.Err() != nil {
		return nil
	}
	return err
}
