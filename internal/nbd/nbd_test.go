package nbd

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"testing"
)

// These tests have what no stock client sends. test/lazy tries the server with QEMU and libnbd.

const (
	slowOffset    = 100
	failingOffset = 200
)

type client struct {
	net.Conn
	t *testing.T
}

// connect serves 1000 bytes that each hold their offset's low byte. A read at slowOffset waits for release.
func connect(t *testing.T, release <-chan struct{}) client {
	near, far := net.Pipe()
	export := Export{Size: 1000, Read: func(_ context.Context, p []byte, offset int64) error {
		switch offset {
		case slowOffset:
			<-release
		case failingOffset:
			return errors.New("no data")
		}
		for i := range p {
			p[i] = byte(offset + int64(i))
		}
		return nil
	}}
	served := make(chan error)
	go func() { served <- export.Serve(context.Background(), far) }()
	t.Cleanup(func() {
		_ = near.Close()
		if err := <-served; err != nil {
			t.Errorf("the server ended with %v", err)
		}
	})
	c := client{near, t}
	c.receive(binary.Size(greeting{}))
	c.must(binary.Write(c, binary.BigEndian, uint32(flagFixedNewstyle)))
	c.must(binary.Write(c, binary.BigEndian, optionHeader{optionMagic, optionExportName, 0}))
	if size := binary.BigEndian.Uint64(c.receive(8 + 2 + exportNamePadding)); size != 1000 {
		t.Fatalf("the export has %d bytes", size)
	}
	return c
}

func (c client) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c client) receive(length int) []byte {
	data := make([]byte, length)
	_, err := io.ReadFull(c, data)
	c.must(err)
	return data
}

func (c client) send(r request) {
	r.Magic = requestMagic
	c.must(binary.Write(c, binary.BigEndian, r))
}

func (c client) wantReply(cookie uint64, code uint32, data ...byte) {
	c.t.Helper()
	reply := c.receive(16 + len(data))
	if binary.BigEndian.Uint32(reply[4:]) != code || binary.BigEndian.Uint64(reply[8:]) != cookie || !bytes.Equal(reply[16:], data) {
		c.t.Errorf("the reply is % x, want the cookie %d, the error %d and the data % x", reply, cookie, code, data)
	}
}

func TestSlowReadHoldsUpNoOther(t *testing.T) {
	release := make(chan struct{})
	c := connect(t, release)
	c.send(request{Cookie: 1, Offset: slowOffset, Length: 1})
	c.send(request{Cookie: 2, Offset: 7, Length: 2})
	c.wantReply(2, errorNone, 7, 8)
	close(release)
	c.wantReply(1, errorNone, slowOffset)
}

func TestBadRequestsGetErrorsAndTheConnectionGoesOn(t *testing.T) {
	c := connect(t, nil)
	for code, requests := range map[uint32][]request{
		errorIO:           {{Offset: failingOffset, Length: 1}},
		errorInvalid:      {{Offset: 999, Length: 2}, {Offset: 1<<64 - 1, Length: 2}, {Length: 1<<32 - 1}, {Command: 99}},
		errorNotPermitted: {{Command: commandTrim, Length: 1}, {Command: commandWriteZeroes, Length: 1}, {Command: commandWrite, Length: 3}},
	} {
		for _, r := range requests {
			c.send(r)
			if r.Command == commandWrite {
				c.must(binary.Write(c, binary.BigEndian, [3]byte{}))
			}
			c.wantReply(0, code)
		}
	}
	c.send(request{Cookie: 5, Offset: 999, Length: 1})
	c.wantReply(5, errorNone, 999%256)
}
