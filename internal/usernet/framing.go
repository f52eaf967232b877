package usernet

import (
	"encoding/binary"
	"io"
	"math"
	"net"
)

// datagramStream carries messages over a stream, each after its length in two bytes. DNS does so over TCP.
type datagramStream struct{ net.Conn }

// Read returns one message. One that does not fit is an error.
func (s datagramStream) Read(buffer []byte) (int, error) {
	var length [2]byte
	if _, err := io.ReadFull(s.Conn, length[:]); err != nil {
		return 0, err
	}
	size := int(binary.BigEndian.Uint16(length[:]))
	if size > len(buffer) {
		return 0, io.ErrShortBuffer
	}
	return io.ReadFull(s.Conn, buffer[:size])
}

// Write sends one message.
func (s datagramStream) Write(message []byte) (int, error) {
	if len(message) > math.MaxUint16 {
		return 0, io.ErrShortWrite
	}
	length := binary.BigEndian.AppendUint16(nil, uint16(len(message)))
	if _, err := s.Conn.Write(append(length, message...)); err != nil {
		return 0, err
	}
	return len(message), nil
}
