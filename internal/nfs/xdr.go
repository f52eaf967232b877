//go:build linux

package nfs

import "encoding/binary"

// decoder reads XDR (RFC 4506). After the first fault it returns zeros, so a caller reads all its
// fields and then checks failed once.
type decoder struct {
	rest   []byte
	failed bool
}

func padded(length int) int { return (length + 3) &^ 3 }

// fixed returns the next length bytes, without copying them.
func (d *decoder) fixed(length int) []byte {
	if d.failed || padded(length) > len(d.rest) {
		d.failed = true
		return nil
	}
	data := d.rest[:length]
	d.rest = d.rest[padded(length):]
	return data
}

func (d *decoder) uint32() uint32 {
	data := d.fixed(4)
	if d.failed {
		return 0
	}
	return binary.BigEndian.Uint32(data)
}

func (d *decoder) uint64() uint64 {
	high := d.uint32()
	return uint64(high)<<32 | uint64(d.uint32())
}

// upTo reads a number, such as a length or an enum, that may not exceed limit.
func (d *decoder) upTo(limit uint32) uint32 {
	value := d.uint32()
	if value > limit {
		d.failed = true
		return 0
	}
	return value
}

func (d *decoder) bool() bool { return d.upTo(1) == 1 }

func (d *decoder) opaque(limit uint32) []byte { return d.fixed(int(d.upTo(limit))) }

// string allows more than any name or path may have, so that one that is too long gets that error.
func (d *decoder) string() string { return string(d.opaque(maxString)) }

// encoder appends XDR to a buffer.
type encoder struct{ data []byte }

func (e *encoder) uint32(values ...uint32) {
	for _, value := range values {
		e.data = binary.BigEndian.AppendUint32(e.data, value)
	}
}

func (e *encoder) uint64(values ...uint64) {
	for _, value := range values {
		e.data = binary.BigEndian.AppendUint64(e.data, value)
	}
}

func (e *encoder) bool(value bool) {
	if value {
		e.uint32(1)
	} else {
		e.uint32(0)
	}
}

func (e *encoder) string(value string) {
	e.uint32(uint32(len(value)))
	e.data = append(e.data, value...)
	e.pad()
}

func (e *encoder) pad() {
	for len(e.data)%4 != 0 {
		e.data = append(e.data, 0)
	}
}
