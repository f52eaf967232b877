package usernet

import (
	"encoding/binary"
	"io"
	"math"
	"net"
)

// datagramStream carries messages over a stream, each after its length in two bytes. DNS does so over TCP.
type datagramStream struct{ net.Conn }

// next returns one message. One over the limit is an error.
func (s datagramStream) next(limit int) ([]byte, error) {
	var length uint16
	if err := binary.Read(s.Conn, binary.BigEndian, &length); err != nil {
		return nil, err
	}
	if int(length) > limit {
		return nil, io.ErrShortBuffer
	}
	message := make([]byte, length)
	_, err := io.ReadFull(s.Conn, message)
	return message, err
}

// Read is next for a caller with a buffer.
func (s datagramStream) Read(buffer []byte) (int, error) {
	message, err := s.next(len(buffer))
	return copy(buffer, message), err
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
