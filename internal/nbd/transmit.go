package nbd

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync"

	"golang.org/x/sync/semaphore"
)

// The numbers of the transmission phase, from the protocol's proto.md.
const (
	requestMagic = 0x25609513
	replyMagic   = 0x67446698

	commandRead        = 0
	commandWrite       = 1
	commandDisconnect  = 2
	commandTrim        = 4
	commandWriteZeroes = 6

	errorNone         = 0
	errorNotPermitted = 1
	errorIO           = 5
	errorInvalid      = 22
)

const (
	// maxPayload is the protocol's limit on one request. It is also how much one client's reads may hold in all.
	maxPayload = 32 << 20
	// minCharge is what the smallest read counts as, which bounds their number too.
	minCharge = 128 << 10
)

type request struct {
	Magic          uint32
	Flags, Command uint16
	Cookie, Offset uint64
	Length         uint32
}

// session is one client in the transmission phase.
type session struct {
	Export
	conn    net.Conn
	memory  *semaphore.Weighted
	reads   sync.WaitGroup
	writing sync.Mutex
}

func (e Export) transmit(ctx context.Context, in io.Reader, conn net.Conn) error {
	s := &session{Export: e, conn: conn, memory: semaphore.NewWeighted(maxPayload)}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for {
		err := s.serveNext(ctx, in)
		if err == nil {
			continue
		}
		if !errors.Is(err, errGoodbye) { // only a client that says goodbye still waits for its answers
			cancel()
			_ = conn.Close()
		}
		s.reads.Wait()
		return err
	}
}

func (s *session) serveNext(ctx context.Context, in io.Reader) error {
	var r request
	if err := binary.Read(in, binary.BigEndian, &r); err != nil {
		return err
	}
	if r.Magic != requestMagic {
		return errors.New("the client sent a malformed request")
	}
	switch r.Command {
	case commandRead:
		return s.beginRead(ctx, r)
	case commandDisconnect:
		return errGoodbye
	case commandWrite:
		if _, err := io.CopyN(io.Discard, in, int64(r.Length)); err != nil {
			return err
		}
		return s.reply(r, errorNotPermitted, nil)
	case commandTrim, commandWriteZeroes:
		return s.reply(r, errorNotPermitted, nil)
	}
	return s.reply(r, errorInvalid, nil)
}

func (s *session) beginRead(ctx context.Context, r request) error {
	size := uint64(s.Size)
	if r.Length > maxPayload || r.Offset > size || uint64(r.Length) > size-r.Offset {
		return s.reply(r, errorInvalid, nil)
	}
	charge := max(int64(r.Length), minCharge)
	if err := s.memory.Acquire(ctx, charge); err != nil {
		return err
	}
	s.reads.Go(func() {
		defer s.memory.Release(charge)
		if err := s.read(ctx, r); err != nil {
			_ = s.conn.Close() // half a reply has put the client out of step
		}
	})
	return nil
}

func (s *session) read(ctx context.Context, r request) error {
	data := make([]byte, r.Length)
	if err := s.Read(ctx, data, int64(r.Offset)); err != nil {
		return s.reply(r, errorIO, nil)
	}
	return s.reply(r, errorNone, data)
}

func (s *session) reply(r request, code uint32, data []byte) error {
	header := binary.BigEndian.AppendUint32(nil, replyMagic)
	header = binary.BigEndian.AppendUint32(header, code)
	header = binary.BigEndian.AppendUint64(header, r.Cookie)
	s.writing.Lock()
	defer s.writing.Unlock()
	message := net.Buffers{header}
	if len(data) > 0 {
		message = append(message, data)
	}
	_, err := message.WriteTo(s.conn)
	return err
}
