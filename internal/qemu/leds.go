package qemu

import (
	"encoding/binary"
	"fmt"
	"io"
)

// Numbers of the RFB protocol (RFC 6143), and of QEMU's extension for the keyboard's lights.
const (
	rfbVersion           = "RFB 003.008\n"
	rfbNoSecurity        = 1
	rfbShared            = 1
	rfbSetEncodings      = 2
	rfbFramebufferUpdate = 0
	rfbLEDState          = -261
	capsLockLED          = 1 << 2
)

// readCapsLock asks a new VNC connection for the keyboard's lights.
func readCapsLock(vnc io.ReadWriter) (bool, error) {
	if err := shakeHands(vnc); err != nil {
		return false, err
	}
	request := struct {
		Type, _  uint8
		Count    uint16
		Encoding int32
	}{Type: rfbSetEncodings, Count: 1, Encoding: rfbLEDState}
	if err := binary.Write(vnc, binary.BigEndian, request); err != nil {
		return false, err
	}
	// QEMU answers at once, with an update of one rectangle that holds the lights.
	var update struct {
		Type, _    uint8
		Rectangles uint16
		_          [4]uint16 // the place and the size
		Encoding   int32
		LEDs       uint8
	}
	if err := binary.Read(vnc, binary.BigEndian, &update); err != nil {
		return false, err
	}
	if update.Type != rfbFramebufferUpdate || update.Encoding != rfbLEDState {
		return false, fmt.Errorf("QEMU sent a VNC message of type %d and encoding %d, not the keyboard's lights", update.Type, update.Encoding)
	}
	return update.LEDs&capsLockLED != 0, nil
}

// shakeHands begins a session that needs no password, and leaves other viewers connected.
func shakeHands(vnc io.ReadWriter) error {
	if _, err := vnc.Write(append([]byte(rfbVersion), rfbNoSecurity, rfbShared)); err != nil {
		return err
	}
	var greeting struct {
		_              [len(rfbVersion)]byte
		_              [2]uint8 // the one type of security that is offered
		SecurityResult uint32
		_              [20]byte // the screen's size and pixel format
		NameLength     uint32
	}
	if err := binary.Read(vnc, binary.BigEndian, &greeting); err != nil {
		return err
	}
	if greeting.SecurityResult != 0 {
		return fmt.Errorf("QEMU refused the VNC connection with code %d", greeting.SecurityResult)
	}
	_, err := io.CopyN(io.Discard, vnc, int64(greeting.NameLength))
	return err
}
