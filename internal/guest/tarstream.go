package guest

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"errors"
	"io"
	"strings"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/size"
)

const (
	tarBlock  = 512
	gzipMagic = "\x1f\x8b"
	// maxTrailer bounds what a compressed stream holds after its archive. A tar pads to its record, 10 KiB by default.
	maxTrailer = 16 * size.MiB
)

// otherFormats are what people mistake for a tar stream, by their first bytes.
var otherFormats = []struct{ magic, remedy string }{
	{"\x28\xb5\x2f\xfd", "is compressed with zstd; pipe it through `zstd -d` first"},
	{"\xfd7zXZ\x00", "is compressed with xz; pipe it through `xz -d` first"},
	{"\x04\x22\x4d\x18", "is compressed with lz4; pipe it through `lz4 -d` first"},
	{"LZIP\x01", "is compressed with lzip; pipe it through `lzip -d` first"},
	{"\x1f\x9d", "is compressed with compress; pipe it through `gzip -d` first"},
	{"PK\x03\x04", "is a zip, not a tar archive; copy it as a file, and unpack it in the guest"},
	{"7z\xbc\xaf\x27\x1c", "is a 7z, not a tar archive; copy it as a file, and unpack it in the guest"},
	{"xar!\x00", "is a xip or a pkg, not a tar archive; copy it as a file, and open it in the guest"},
}

// tarStream is a tar archive that a user sends, plain or compressed.
type tarStream struct {
	content    io.Reader
	compressed bool
}

func openTarStream(from io.Reader) (tarStream, error) {
	buffered := bufio.NewReader(from)
	peeked, err := buffered.Peek(tarBlock)
	head := string(peeked)
	// The tar of macOS pads its output with zeros, after the compressed data. With some added, every
	// stream ends that way, and an end that is sound cannot be taken for one that was cut.
	padded := io.MultiReader(buffered, bytes.NewReader(make([]byte, 16)))
	const magicOffset = 257
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return tarStream{}, err
	case head == "":
		return tarStream{}, fault.Invalid.Errorf("the tar stream is empty; check the command that writes it")
	case strings.HasPrefix(head, gzipMagic):
		content, err := gzip.NewReader(padded)
		if err != nil {
			return tarStream{}, damagedArchive(err)
		}
		return tarStream{content, true}, nil
	case len(head) == tarBlock && strings.HasPrefix(head[magicOffset:], "ustar"):
		return tarStream{content: buffered}, nil // whatever its first name looks like
	case strings.HasPrefix(head, "BZh"):
		return tarStream{bzip2.NewReader(padded), true}, nil
	}
	for _, format := range otherFormats {
		if strings.HasPrefix(head, format.magic) {
			return tarStream{}, fault.Invalid.Errorf("the stream %s", format.remedy)
		}
	}
	return tarStream{content: buffered}, nil
}

// Read fails at the end of the stream, which a whole archive never reaches: it ends with two empty blocks.
// Package tar would accept an archive that was cut between two entries.
func (s tarStream) Read(p []byte) (int, error) {
	n, err := s.content.Read(p)
	if errors.Is(err, io.EOF) || isPadding(err) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

// finish reads what follows the archive in a compressed stream, since the checksum comes last.
func (s tarStream) finish() error {
	if !s.compressed {
		return nil
	}
	_, err := io.CopyN(io.Discard, s.content, maxTrailer)
	switch {
	case isPadding(err):
		return nil
	case err == nil:
		return fault.Invalid.Errorf("the stream holds over %s after the end of its tar archive", size.Format(maxTrailer))
	}
	return damagedArchive(err)
}

// isPadding reports whether a decompressor has checked all its data, and found something else after it.
func isPadding(err error) bool {
	return errors.Is(err, gzip.ErrHeader) || errors.Is(err, bzip2.StructuralError("bad magic value in continuation file"))
}
