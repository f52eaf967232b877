//go:build linux

package nfs

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// lastFragment marks the header of a record's last fragment (RFC 5531, section 11).
const lastFragment = 1 << 31

var errTooLong = errors.New("the call is too long")

type server struct {
	folder   *folder
	signer   signer
	name     string
	readOnly bool
	// verifier changes whenever writes that were not yet committed may have been lost.
	verifier atomic.Uint64

	memory  []byte       // behind the buffers
	buffers chan buffers // one pair for each call that may be in flight

	mutex       sync.Mutex
	connections map[*connection]struct{}
}

type buffers struct{ call, reply []byte }

type connection struct {
	net.Conn
	lastCall atomic.Int64 // in Unix nanoseconds
	sending  sync.Mutex
}

// Serve answers the listener's connections until ctx ends, and then returns nil. It closes the
// listener and the connections, and waits for the calls in flight.
func Serve(ctx context.Context, listener net.Listener, share Share) error {
	defer listener.Close()
	s, err := newServer(share)
	if err != nil {
		return fmt.Errorf("serve %s: %w", share.Root.Name(), err)
	}
	defer s.close()
	return s.accept(ctx, listener)
}

func newServer(share Share) (*server, error) {
	folder, err := openFolder(share)
	if err != nil {
		return nil, err
	}
	memory, err := allocate(2 * maxCalls * maxMessage)
	if err != nil {
		folder.close()
		return nil, err
	}
	s := &server{
		folder: folder, signer: newSigner(share.ID), name: share.Name, readOnly: share.ReadOnly,
		memory: memory, buffers: make(chan buffers, maxCalls), connections: map[*connection]struct{}{},
	}
	s.verifier.Store(rand.Uint64())
	for rest := memory; len(rest) > 0; rest = rest[2*maxMessage:] {
		s.buffers <- buffers{call: rest[:maxMessage:maxMessage], reply: rest[maxMessage : maxMessage : 2*maxMessage]}
	}
	return s, nil
}

// allocate maps zeroed memory outside Go's heap, where the collector would let as much garbage pile up again.
func allocate(size int) ([]byte, error) {
	return unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
}

func (s *server) close() {
	s.folder.close()
	_ = unix.Munmap(s.memory) // fails only for a range that is not mapped
}

func (s *server) accept(ctx context.Context, listener net.Listener) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { listener.Close() })
	// A closed connection may still be waiting for its calls. This bounds those too.
	unfinished := make(chan struct{}, 2*maxConnections)
	for {
		accepted, err := listener.Accept()
		if err != nil {
			if ctx.Err() != nil {
				return nil
			}
			return err
		}
		conn := s.admit(accepted)
		unfinished <- struct{}{}
		running.Go(func() {
			s.converse(ctx, conn)
			s.mutex.Lock()
			delete(s.connections, conn)
			s.mutex.Unlock()
			<-unfinished
		})
	}
}

// admit makes room for a connection. A client that was reset leaves its connections open, so
// refusing new ones would lock it out in the end.
func (s *server) admit(accepted net.Conn) *connection {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if len(s.connections) == maxConnections {
		var idlest *connection
		for conn := range s.connections {
			if idlest == nil || conn.lastCall.Load() < idlest.lastCall.Load() {
				idlest = conn
			}
		}
		idlest.Close()
		delete(s.connections, idlest)
	}
	conn := &connection{Conn: accepted}
	conn.lastCall.Store(time.Now().UnixNano())
	s.connections[conn] = struct{}{}
	return conn
}

// converse reads a connection's calls, and answers each in a goroutine of its own.
func (s *server) converse(ctx context.Context, conn *connection) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	var answering sync.WaitGroup
	defer answering.Wait()
	inFlight := make(chan struct{}, maxCallsPerConnection)
	reader := bufio.NewReader(conn)
	for {
		// An idle connection has no deadline, and holds no buffers.
		_ = conn.SetReadDeadline(time.Time{}) // fails only once closed, as the read then does
		if _, err := reader.Peek(1); err != nil {
			return
		}
		conn.lastCall.Store(time.Now().UnixNano())
		inFlight <- struct{}{}
		pair := <-s.buffers
		_ = conn.SetReadDeadline(time.Now().Add(transferTimeout))
		message, err := readRecord(reader, pair.call)
		if err != nil {
			s.buffers <- pair
			return
		}
		answering.Go(func() {
			conn.send(s.answer(ctx, message, pair.reply))
			s.buffers <- pair
			<-inFlight
		})
	}
}

// readRecord joins the fragments of one message in buffer.
func readRecord(reader io.Reader, buffer []byte) ([]byte, error) {
	var header [4]byte
	length := 0
	for {
		if _, err := io.ReadFull(reader, header[:]); err != nil {
			return nil, err
		}
		mark := binary.BigEndian.Uint32(header[:])
		size := int(mark &^ lastFragment)
		if size > len(buffer)-length {
			return nil, errTooLong
		}
		if _, err := io.ReadFull(reader, buffer[length:length+size]); err != nil {
			return nil, err
		}
		length += size
		if mark&lastFragment != 0 {
			return buffer[:length], nil
		}
	}
}

// send writes a record. It closes the connection if there is none, since the peer does not speak RPC.
func (c *connection) send(record []byte) {
	if record == nil {
		c.Close()
		return
	}
	c.sending.Lock()
	defer c.sending.Unlock()
	_ = c.SetWriteDeadline(time.Now().Add(transferTimeout)) // fails only once closed, as the write then does
	if _, err := c.Write(record); err != nil {
		c.Close()
	}
}
