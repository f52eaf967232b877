//go:build linux

package nfs

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"
)

func (c *client) awaitClose() {
	c.tb.Helper()
	if _, err := io.Copy(io.Discard, c.conn); errors.Is(err, os.ErrDeadlineExceeded) {
		c.tb.Fatal("the connection stayed open")
	}
}

func TestServeEndsWithItsContext(t *testing.T) {
	f := newFolder(t)
	socket := filepath.Join(t.TempDir(), "s")
	listener, err := net.Listen("unix", socket)
	check(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- Serve(ctx, listener, f.share) }()
	f.connect("unix", socket)
	f.send([]byte{0x80, 0}) // a call that never ends
	cancel()
	f.awaitClose()
	check(t, <-ended)
}

func TestACallMayComeInFragments(t *testing.T) {
	f := serve(t)
	message := f.message(programNFS, procGetattr, text(f.root))
	f.send(append([]byte{0, 0, 0, 7}, message[:7]...))
	f.send(record(message[7:]))
	equal(t, "the status", status(f.receive().uint32()), statusOK)
}

func TestMalformedCallsAreRefused(t *testing.T) {
	f := serve(t)
	otherVersion := f.message(programNFS, procNull)
	otherVersion[19] = 4
	for want, message := range map[uint32][]byte{
		acceptNoProgram:   f.message(100021, procNull),
		acceptBadVersion:  otherVersion,
		acceptNoProcedure: f.message(programNFS, procCommit+1),
		acceptGarbage:     f.message(programNFS, procMkdir, text(f.root), text("cut short")),
	} {
		f.send(record(message))
		equal(t, "the RPC's status", f.receive().accepted, want)
	}
	for _, data := range [][]byte{binary.BigEndian.AppendUint32(nil, lastFragment|(maxMessage+1)), record([]byte("no RPC"))} {
		f.connect("tcp", f.address)
		f.send(data)
		f.awaitClose()
	}
}

func TestANewConnectionDisplacesTheIdlest(t *testing.T) {
	f := serve(t)
	idle := &client{tb: t}
	idle.connect("tcp", f.address)
	for range maxConnections - 1 {
		f.getattr(f.root)
		(&client{tb: t}).connect("tcp", f.address)
	}
	idle.awaitClose()
	f.getattr(f.root)
}

func TestCallsThatWaitDelayNoOthers(t *testing.T) {
	f := serve(t)
	file := f.create(f.root, "file", 0o644)
	stalled := &node{id: fileID(f.getattr(file).id)}
	write := record(f.message(programNFS, procWrite, writing(file, 0, "x")))
	func() {
		defer f.server.folder.lockChanges(stalled, stalled)()
		f.send(write)
		equal(t, "the type in a later call's reply", f.getattr(f.root).kind, typeDirectory)
		for range 2 * maxCalls {
			f.send(write)
		}
		other := &client{tb: t}
		other.connect("tcp", f.address)
		other.getattr(f.root)
	}()
	for range 2*maxCalls + 1 {
		equal(t, "a write that waited", status(f.receive().uint32()), statusOK)
	}
}
