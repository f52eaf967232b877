package nbd

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// The numbers of the "fixed newstyle" handshake, from the protocol's proto.md.
const (
	serverMagic      = 0x4e42444d41474943
	optionMagic      = 0x49484156454f5054
	optionReplyMagic = 0x3e889045565a9

	flagFixedNewstyle = 1 << 0
	flagNoZeroes      = 1 << 1

	optionExportName = 1
	optionAbort      = 2
	optionList       = 3
	optionInfo       = 6
	optionGo         = 7

	replyAck         = 1
	replyServer      = 2
	replyInfo        = 3
	replyUnsupported = 1<<31 + 1

	infoExport = 0

	exportHasFlags  = 1 << 0
	exportReadOnly  = 1 << 1
	exportMultiConn = 1 << 8
	exportFlags     = exportHasFlags | exportReadOnly | exportMultiConn

	// exportNamePadding follows the answer to optionExportName, unless the client has set flagNoZeroes.
	exportNamePadding = 124
)

// Limits on a client's handshake, far above what any needs.
const (
	maxOptions      = 100
	maxOptionLength = 64 << 10
)

type greeting struct {
	Magic, OptionMagic uint64
	Flags              uint16
}

type optionHeader struct {
	Magic          uint64
	Option, Length uint32
}

type optionReplyHeader struct {
	Magic                uint64
	Option, Type, Length uint32
}

// negotiate returns once the client has chosen the export.
func (e Export) negotiate(in io.Reader, out io.Writer) error {
	if err := binary.Write(out, binary.BigEndian, greeting{serverMagic, optionMagic, flagFixedNewstyle | flagNoZeroes}); err != nil {
		return err
	}
	var clientFlags uint32
	if err := binary.Read(in, binary.BigEndian, &clientFlags); err != nil {
		return err
	}
	for range maxOptions {
		option, err := readOption(in)
		if err != nil {
			return err
		}
		if _, err := out.Write(e.answer(option, clientFlags)); err != nil {
			return err
		}
		switch option {
		case optionExportName, optionGo:
			return nil
		case optionAbort:
			return errGoodbye
		}
	}
	return fmt.Errorf("the client sent over %d options", maxOptions)
}

// readOption drops the option's data, since there is one export and nothing about it to choose.
func readOption(in io.Reader) (uint32, error) {
	var header optionHeader
	if err := binary.Read(in, binary.BigEndian, &header); err != nil {
		return 0, err
	}
	if header.Magic != optionMagic || header.Length > maxOptionLength {
		return 0, errors.New("the client sent a malformed option")
	}
	_, err := io.CopyN(io.Discard, in, int64(header.Length))
	return header.Option, err
}

func (e Export) answer(option, clientFlags uint32) []byte {
	description := binary.BigEndian.AppendUint64(nil, uint64(e.Size))
	description = binary.BigEndian.AppendUint16(description, exportFlags)
	ack := optionReply(option, replyAck, nil)
	switch option {
	case optionExportName:
		if clientFlags&flagNoZeroes == 0 {
			return append(description, make([]byte, exportNamePadding)...)
		}
		return description
	case optionInfo, optionGo:
		info := append(binary.BigEndian.AppendUint16(nil, infoExport), description...)
		return append(optionReply(option, replyInfo, info), ack...)
	case optionList:
		emptyName := binary.BigEndian.AppendUint32(nil, 0)
		return append(optionReply(option, replyServer, emptyName), ack...)
	case optionAbort:
		return ack
	}
	return optionReply(option, replyUnsupported, nil)
}

func optionReply(option, replyType uint32, data []byte) []byte {
	header := optionReplyHeader{optionReplyMagic, option, replyType, uint32(len(data))}
	reply, _ := binary.Append(nil, binary.BigEndian, header) // never fails for a fixed size
	return append(reply, data...)
}
