//go:build linux

package nfs

import (
	"encoding/binary"
	"net"
	"slices"
	"strings"
	"testing"
	"time"
)

// client sends the calls that a real client would not, and keeps handles for as long as a test likes.
type client struct {
	tb   testing.TB
	conn net.Conn
	user user
	root string // handles are strings here
	xid  uint32

	buffer [maxMessage]byte
}

// An argument encodes a part of a call.
type argument func(*encoder)

func text(value string) argument      { return func(e *encoder) { e.string(value) } }
func words(values ...uint32) argument { return func(e *encoder) { e.uint32(values...) } }
func hyper(value uint64) argument     { return func(e *encoder) { e.uint64(value) } }

// Each of these is an sattr3.
var noAttributes = words(0, 0, 0, 0, 0, 0)

func withMode(mode uint32) argument  { return words(1, mode, 0, 0, 0, 0, 0) }
func withSize(size uint32) argument  { return words(0, 0, 0, 1, 0, size, 0, 0) }
func withOwner(id uint32) argument   { return words(0, 1, id, 1, id, 0, 0, 0) }
func withMtime(s, n uint32) argument { return words(0, 0, 0, 0, 0, timeOfClient, s, n) }

func (c *client) connect(network, address string) {
	c.tb.Helper()
	conn, err := net.Dial(network, address)
	check(c.tb, err)
	c.tb.Cleanup(func() { conn.Close() })
	c.conn = conn
	c.root = c.mount("/")
}

func (c *client) message(program, procedure uint32, arguments ...argument) []byte {
	c.xid++
	var e encoder
	e.uint32(c.xid, messageCall, rpcVersion, program, programVersion, procedure)
	e.uint32(authSys, 20, 0, 0, c.user.uid, c.user.gid, 0, authNone, 0)
	for _, put := range arguments {
		put(&e)
	}
	return e.data
}

func record(message []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, lastFragment|uint32(len(message))), message...)
}

func (c *client) send(data []byte) {
	c.tb.Helper()
	check(c.tb, c.conn.SetDeadline(time.Now().Add(time.Minute)))
	_, err := c.conn.Write(data)
	check(c.tb, err)
}

// reply is a decoder for results.
type reply struct {
	decoder
	xid, accepted uint32
}

func (c *client) receive() *reply {
	c.tb.Helper()
	message, err := readRecord(c.conn, c.buffer[:])
	check(c.tb, err)
	r := &reply{decoder: decoder{rest: slices.Clone(message)}}
	r.xid = r.uint32()
	r.fixed(4 * 4)
	r.accepted = r.uint32()
	return r
}

func (c *client) callProgram(program, procedure uint32, arguments ...argument) (status, *reply) {
	c.tb.Helper()
	c.send(record(c.message(program, procedure, arguments...)))
	r := c.receive()
	equal(c.tb, "the RPC's status", r.accepted, acceptSuccess)
	return status(r.uint32()), r
}

func (c *client) status(procedure uint32, arguments ...argument) status {
	c.tb.Helper()
	got, _ := c.callProgram(programNFS, procedure, arguments...)
	return got
}

func (c *client) ok(procedure uint32, arguments ...argument) *reply {
	c.tb.Helper()
	got, r := c.callProgram(programNFS, procedure, arguments...)
	equal(c.tb, "the status", got, statusOK)
	return r
}

func (c *client) mount(path string) string {
	c.tb.Helper()
	got, r := c.callProgram(programMount, procMount, text(path))
	equal(c.tb, "mounting "+path, got, statusOK)
	return r.string()
}

// version is what a client compares to know whether its cache of a file holds.
type version struct{ size, mtime, ctime uint64 }

type attributes struct {
	kind, mode, links uint32
	owner             user
	id                uint64
	version
}

func (r *reply) attributes() attributes {
	a := attributes{kind: r.uint32(), mode: r.uint32(), links: r.uint32(), owner: user{r.uint32(), r.uint32()}}
	a.size = r.uint64()
	r.fixed(3 * 8)
	a.id = r.uint64()
	r.uint64()
	a.mtime, a.ctime = r.uint64(), r.uint64()
	return a
}

func (r *reply) optionalAttributes() attributes {
	if !r.bool() {
		return attributes{}
	}
	return r.attributes()
}

func (r *reply) change() (before, after version) {
	if r.bool() {
		before = version{r.uint64(), r.uint64(), r.uint64()}
	}
	return before, r.optionalAttributes().version
}

// newHandle reads the start of the result of a procedure that makes a file.
func (r *reply) newHandle() string {
	r.bool()
	handle := r.string()
	r.optionalAttributes()
	return handle
}

func (c *client) lookup(path string) string {
	c.tb.Helper()
	handle := c.root
	for name := range strings.SplitSeq(path, "/") {
		handle = c.ok(procLookup, text(handle), text(name)).string()
	}
	return handle
}

func (c *client) getattr(handle string) attributes {
	c.tb.Helper()
	return c.ok(procGetattr, text(handle)).attributes()
}

func (c *client) create(dir, name string, mode uint32) string {
	c.tb.Helper()
	return c.ok(procCreate, text(dir), text(name), words(createGuarded), withMode(mode)).newHandle()
}

func writing(handle string, offset uint64, data string) argument {
	return func(e *encoder) {
		e.string(handle)
		e.uint64(offset)
		e.uint32(uint32(len(data)), unstable)
		e.string(data)
	}
}

func reading(handle string) argument {
	return func(e *encoder) {
		e.string(handle)
		e.uint32(0, 0, 1<<30)
	}
}

func (c *client) read(handle string) string {
	c.tb.Helper()
	r := c.ok(procRead, reading(handle))
	r.optionalAttributes()
	r.fixed(2 * 4)
	return string(r.opaque(maxTransfer))
}

type listed struct {
	name, handle string
	id, cookie   uint64
}

// list makes one READDIR or READDIRPLUS, and checks the size of its reply.
func (c *client) list(procedure uint32, dir string, cookie uint64, limit uint32) (entries []listed, end bool) {
	c.tb.Helper()
	r := c.ok(procedure, text(dir), hyper(cookie), hyper(0), words(limit, limit))
	if len(r.rest) > int(limit) {
		c.tb.Fatalf("a reply of %d bytes, for a limit of %d", len(r.rest), limit)
	}
	r.optionalAttributes()
	r.uint64()
	for r.bool() {
		found := listed{id: r.uint64(), name: r.string(), cookie: r.uint64()}
		if procedure == procReaddirplus {
			r.optionalAttributes()
			if r.bool() {
				found.handle = r.string()
			}
		}
		entries = append(entries, found)
	}
	end = r.bool()
	equal(c.tb, "the listing is malformed", r.failed || len(r.rest) > 0, false)
	return entries, end
}
