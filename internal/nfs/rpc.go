//go:build linux

package nfs

import (
	"context"
	"encoding/binary"
	"errors"
)

// The numbers of ONC RPC (RFC 5531).
const (
	rpcVersion = 2

	messageCall  = 0
	messageReply = 1

	replyAccepted = 0
	replyDenied   = 1

	acceptSuccess     = 0
	acceptNoProgram   = 1
	acceptBadVersion  = 2
	acceptNoProcedure = 3
	acceptGarbage     = 4

	deniedBadVersion = 0
	deniedAuth       = 1
	authBadCred      = 1

	authNone    = 0
	authSys     = 1
	maxAuthBody = 400

	programNFS     = 100003
	programMount   = 100005
	programVersion = 3 // of both

	nobody = 65534
)

// errGarbage is a call whose arguments cannot be decoded.
var errGarbage = errors.New("malformed arguments")

// user is a user of the client.
type user struct{ uid, gid uint32 }

// call is one RPC while it is answered.
type call struct {
	*server
	ctx    context.Context
	in     decoder
	out    encoder
	caller user
	owner  user    // of the mount, from the call's handle
	opened []*node // closed when the call ends
}

// A procedure decodes its arguments, acts and writes its result. If it returns an error, the result
// is that error's status with no attributes.
type procedure struct {
	run     func(*call) error
	changes bool // refused on a read-only share
	absent  int  // how many optional attributes follow a failure's status
}

// answer returns the record that answers a message, built in buffer, or nil if the message is no call.
func (s *server) answer(ctx context.Context, message, buffer []byte) []byte {
	c := &call{server: s, ctx: ctx, in: decoder{rest: message}, out: encoder{buffer[:0]}}
	xid, kind, version := c.in.uint32(), c.in.uint32(), c.in.uint32()
	program, programsVersion, number := c.in.uint32(), c.in.uint32(), c.in.uint32()
	flavor, credentials := c.in.uint32(), c.in.opaque(maxAuthBody)
	c.in.uint32() // the verifier, which these flavors leave empty
	c.in.opaque(maxAuthBody)
	if c.in.failed || kind != messageCall {
		return nil
	}
	var known bool
	c.caller, known = decodeCaller(flavor, credentials)

	c.out.uint32(0, xid, messageReply) // the record's mark is filled in below
	switch {
	case version != rpcVersion:
		c.out.uint32(replyDenied, deniedBadVersion, rpcVersion, rpcVersion)
	case !known:
		c.out.uint32(replyDenied, deniedAuth, authBadCred)
	default:
		c.out.uint32(replyAccepted, authNone, 0)
		c.dispatch(program, programsVersion, number)
	}
	binary.BigEndian.PutUint32(c.out.data, lastFragment|uint32(len(c.out.data)-4))
	return c.out.data
}

func decodeCaller(flavor uint32, credentials []byte) (caller user, known bool) {
	if flavor != authSys {
		return user{nobody, nobody}, flavor == authNone
	}
	in := decoder{rest: credentials}
	in.uint32()            // a stamp
	in.opaque(maxAuthBody) // the machine's name
	caller = user{uid: in.uint32(), gid: in.uint32()}
	return caller, !in.failed
}

func (c *call) dispatch(program, version, number uint32) {
	var procedures []procedure
	switch program {
	case programNFS:
		procedures = nfsProcedures
	case programMount:
		procedures = mountProcedures
	}
	switch {
	case procedures == nil:
		c.out.uint32(acceptNoProgram)
	case version != programVersion:
		c.out.uint32(acceptBadVersion, programVersion, programVersion)
	case number >= uint32(len(procedures)):
		c.out.uint32(acceptNoProcedure)
	default:
		c.run(procedures[number])
	}
}

func (c *call) run(p procedure) {
	start := len(c.out.data)
	c.out.uint32(acceptSuccess)
	var err error = statusReadOnly
	if !p.changes || !c.readOnly {
		err = p.run(c)
	}
	for _, opened := range c.opened {
		opened.close()
	}
	if err == nil {
		return
	}
	c.out.data = c.out.data[:start]
	if errors.Is(err, errGarbage) {
		c.out.uint32(acceptGarbage)
		return
	}
	c.out.uint32(acceptSuccess)
	c.putStatus(err)
	for range p.absent {
		c.out.bool(false)
	}
}
