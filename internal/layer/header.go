package layer

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"os"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/size"
)

// Magic is how a qcow2 file begins.
const Magic = "QFI\xfb"

// MaxSize is the largest disk.
const MaxSize = 64 * size.TiB

// rawHeader is the fixed part of a version 3 header (QEMU's docs/interop/qcow2).
type rawHeader struct {
	Magic            [4]byte
	Version          uint32
	BackingOffset    uint64
	BackingLength    uint32
	ClusterBits      uint32
	Size             uint64
	Encryption       uint32
	L1Entries        uint32
	L1Offset         uint64
	RefcountOffset   uint64
	RefcountClusters uint32
	Snapshots        uint32
	SnapshotsOffset  uint64
	Incompatible     uint64
	Compatible       uint64
	Autoclear        uint64
	RefcountOrder    uint32
	Length           uint32
}

const (
	version2Length = 72
	version3Length = 104
	maxBackingName = 1023
	maxL1Entries   = 4 << 20

	featureCorrupt  = 1 << 1
	featureDataFile = 1 << 2
	featuresKnown   = 1<<5 - 1

	extensionBackingFormat = 0xe2792aca
	extensionDataFile      = 0x44415441
)

// Header is what the first cluster of a qcow2 file says.
type Header struct {
	Size    int64  // of the disk, in bytes
	Backing string // the parent's file name, if any

	l1Offset  int64
	l1Entries int
}

// ReadHeader parses an untrusted qcow2 header. It refuses encryption and external
// data files, which would have QEMU read something other than the file itself.
func ReadHeader(file io.ReaderAt) (Header, error) {
	var raw rawHeader
	err := binary.Read(io.NewSectionReader(file, 0, version3Length), binary.BigEndian, &raw)
	if err != nil || string(raw.Magic[:]) != Magic {
		return Header{}, fault.Invalid.Errorf("it is not a qcow2 disk")
	}
	if raw.Version == 2 {
		raw.Incompatible = 0
		raw.Length = version2Length
	}
	if problem := raw.problem(); problem != "" {
		return Header{}, fault.Invalid.Errorf("the qcow2 %s", problem)
	}
	cluster := make([]byte, 1<<raw.ClusterBits)
	if n, err := file.ReadAt(cluster, 0); n < len(cluster) {
		return Header{}, fault.Invalid.Errorf("the qcow2 ends inside its header: %w", err)
	}
	header := Header{Size: int64(raw.Size), l1Offset: int64(raw.L1Offset), l1Entries: int(raw.L1Entries)}
	extensions := cluster[raw.Length:]
	if raw.BackingOffset != 0 {
		header.Backing = string(cluster[raw.BackingOffset:][:raw.BackingLength])
		extensions = cluster[raw.Length:raw.BackingOffset]
	}
	return header, checkExtensions(extensions, header.Backing)
}

func (h rawHeader) problem() string {
	cluster := uint64(1) << h.ClusterBits
	switch {
	case h.Version != 2 && h.Version != 3:
		return fmt.Sprintf("has the unknown version %d", h.Version)
	case h.Encryption != 0:
		return "is encrypted"
	case h.Incompatible&featureDataFile != 0:
		return "keeps its data in another file on the host"
	case h.Incompatible&featureCorrupt != 0:
		return "is marked corrupt"
	case h.Incompatible&^featuresKnown != 0:
		return "uses features that this build does not know"
	case h.Size == 0 || h.Size > uint64(MaxSize):
		return "has a size outside 1 byte to " + size.Format(MaxSize)
	case h.ClusterBits < 9 || h.ClusterBits > 21,
		h.Version == 3 && h.Length < version3Length, uint64(h.Length) > cluster,
		h.L1Entries > maxL1Entries, h.L1Offset >= 1<<62,
		h.BackingOffset != 0 && (h.BackingOffset < uint64(h.Length) || h.BackingOffset > cluster ||
			h.BackingLength > maxBackingName || h.BackingOffset+uint64(h.BackingLength) > cluster):
		return "has a damaged header"
	}
	return ""
}

func checkExtensions(area []byte, backing string) error {
	for len(area) >= 8 {
		kind := binary.BigEndian.Uint32(area)
		length := int(binary.BigEndian.Uint32(area[4:]))
		area = area[8:]
		switch {
		case kind == 0:
			return nil
		case length > len(area):
			return fault.Invalid.Errorf("the qcow2 has a damaged header extension")
		case kind == extensionDataFile:
			return fault.Invalid.Errorf("the qcow2 keeps its data in the host file %q", area[:length])
		case kind == extensionBackingFormat && backing != "" && string(area[:length]) != "qcow2":
			return fault.Invalid.Errorf("the qcow2 points at the host file %q (format %q); flatten it with qemu-img convert", backing, area[:length])
		}
		area = area[min(len(area), (length+7)&^7):]
	}
	return nil
}

// Inspect reads the header of the qcow2 at path.
func Inspect(path string) (Header, error) {
	file, err := os.Open(path)
	if err != nil {
		return Header{}, err
	}
	defer file.Close()
	return ReadHeader(file)
}

// Check is Inspect for an untrusted file, which may name only parent ("" for none) beneath it.
func Check(path string, parent Name) (Header, error) {
	file, err := os.Open(path)
	if err != nil {
		return Header{}, err
	}
	defer file.Close()
	return CheckHeader(file, parent)
}

// CheckHeader is Check for an open file.
func CheckHeader(file io.ReaderAt, parent Name) (Header, error) {
	header, err := ReadHeader(file)
	switch {
	case err != nil || header.Backing == string(parent):
		return header, err
	case parent == "":
		return header, ExternalFileError(header.Backing)
	}
	return header, fault.Invalid.Errorf("the qcow2 names %q as its parent, not the layer beneath it, %s", header.Backing, parent)
}

// ExternalFileError is the error for a disk that would have QEMU read the named file.
func ExternalFileError(name string) error {
	return fault.Invalid.Errorf("it points at the host file %q; if you trust it, flatten it with qemu-img convert", name)
}

// Empty reports whether nothing was ever written to a layer. The answer is current
// while QEMU runs, too: it writes the L1 table through before a write completes.
func (s *Store) Empty(name Name) (bool, error) {
	file, err := os.Open(s.Path(name))
	if err != nil {
		return false, err
	}
	defer file.Close()
	header, err := ReadHeader(file)
	if err != nil {
		return false, fmt.Errorf("layer %s: %w", name, err)
	}
	table := make([]byte, 8*header.l1Entries)
	if _, err := file.ReadAt(table, header.l1Offset); err != nil {
		return false, fmt.Errorf("layer %s: %w", name, err)
	}
	return len(bytes.Trim(table, "\x00")) == 0, nil
}
