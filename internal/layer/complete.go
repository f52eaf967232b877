package layer

import (
	"encoding/binary"
	"io"

	"cocoon-macos/internal/fault"
)

const (
	featureSubclusters = 1 << 4

	entryZero       = 1
	entryCompressed = 1 << 62
	entryOffset     = 1<<56 - 1<<9
)

// CheckStandalone is CheckComplete for a qcow2 that must have no parent.
func CheckStandalone(file io.ReaderAt, length int64) (Header, error) {
	header, err := ReadHeader(file)
	switch {
	case err != nil:
		return header, err
	case header.Backing != "":
		return header, ExternalFileError(header.Backing)
	}
	return header, CheckComplete(file, length)
}

// CheckComplete refuses a qcow2 of length bytes whose tables point past its end. QEMU
// would open such a file and read zeros in place of what is missing.
func CheckComplete(file io.ReaderAt, length int64) error {
	h, err := readRawHeader(file)
	if err != nil {
		return err
	}
	if !h.fitsIn(file, uint64(length)) {
		return fault.Invalid.Errorf("the qcow2 is truncated or damaged, as its tables point past its end; copy or download it again")
	}
	return nil
}

// readRawHeader returns the fields of a header that ReadHeader accepts. Version 2 gets the values that it implies.
func readRawHeader(file io.ReaderAt) (h rawHeader, err error) {
	if _, err := ReadHeader(file); err != nil {
		return h, err
	}
	err = binary.Read(io.NewSectionReader(file, 0, version3Length), binary.BigEndian, &h)
	if h.Version == 2 {
		h.Incompatible = 0
		h.RefcountOrder = version2RefcountOrder
	}
	return h, err
}

func (h rawHeader) l2EntryWidth() uint64 {
	if h.Incompatible&featureSubclusters != 0 {
		return 16
	}
	return 8
}

// compressedExtent returns where a compressed cluster's data starts, and the sector somewhere in which it ends.
func (h rawHeader) compressedExtent(entry uint64) (start, lastSector uint64) {
	shift := 62 - (h.ClusterBits - 8)
	start = entry & (1<<shift - 1)
	moreSectors := entry & (entryCompressed - 1) >> shift
	return start, start&^511 + moreSectors*512
}

// fitsIn reports whether the tables, and all the data that they point at, lie within length bytes.
func (h rawHeader) fitsIn(file io.ReaderAt, length uint64) bool {
	cluster := uint64(1) << h.ClusterBits
	width := h.l2EntryWidth()
	if h.RefcountOffset >= length || h.L1Offset+8*uint64(h.L1Entries) > length {
		return false
	}
	l1 := make([]byte, 8*h.L1Entries)
	l2 := make([]byte, cluster)
	if n, _ := file.ReadAt(l1, int64(h.L1Offset)); n < len(l1) {
		return false
	}
	var read uint64 // tables never overlap, which bounds the work on a hostile file
	for i := range uint64(h.L1Entries) {
		table := binary.BigEndian.Uint64(l1[8*i:]) & entryOffset
		if table == 0 {
			continue
		}
		read += cluster
		if n, _ := file.ReadAt(l2, int64(table)); n < len(l2) || read > length {
			return false
		}
		for j := range cluster / width {
			if h.requiredLength(l2[j*width:][:width], (i*(cluster/width)+j)*cluster) > length {
				return false
			}
		}
	}
	return true
}

// requiredLength returns how long the file must be to hold the data of the L2 entry for this place on the disk.
func (h rawHeader) requiredLength(l2Entry []byte, place uint64) uint64 {
	entry := binary.BigEndian.Uint64(l2Entry)
	switch {
	case entry&entryCompressed != 0:
		_, lastSector := h.compressedExtent(entry)
		return lastSector + 1
	case entry&entryZero != 0, entry&entryOffset == 0, place >= h.Size:
		return 0
	case len(l2Entry) > 8: // only some of its subclusters need exist
		return entry & entryOffset
	}
	return entry&entryOffset + min(1<<h.ClusterBits, h.Size-place)
}
