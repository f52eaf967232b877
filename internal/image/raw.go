package image

import (
	"encoding/binary"

	"cocoon-macos/internal/fault"
)

// checkRaw accepts a blank disk, and a whole one that begins with a partition table or a file system.
func checkRaw(h head, length int64) error {
	var last uint64 // the last sector that the disk's own tables speak of
	switch {
	case length < sector:
		return fault.Invalid.Errorf("it is %s", describeStray(h))
	case h.has(sector, "EFI PART"):
		const backupHeaderAt = sector + 32
		last = h.uint64(backupHeaderAt)
	case h.has(510, "\x55\xaa"): // MBR or FAT
		last = lastOfMBR(h)
	case h.has(32, "NXSB"): // APFS
		const blockSizeAt, blocksAt = 36, 40
		last = lastSector(h.uint32(blockSizeAt) * h.uint64(blocksAt))
	case h.has(1024, "H+\x00\x04"), h.has(1024, "HX\x00\x05"): // HFS+
		const blockSizeAt, blocksAt = 1024 + 40, 1024 + 44
		last = lastSector(uint64(binary.BigEndian.Uint32(h[blockSizeAt:])) * uint64(binary.BigEndian.Uint32(h[blocksAt:])))
	case h.has(0, "ER") && h.has(sector, "PM"), h.has(1080, "\x53\xef"), allZero(h): // Apple's partition map, and ext4
	default:
		return fault.Invalid.Errorf("it is %s", describeStray(h))
	}
	if last >= uint64(length/sector) {
		return errCutShort(raw)
	}
	return nil
}

func lastSector(bytes uint64) uint64 { return max(1, bytes/sector) - 1 }

// lastOfMBR returns the last sector of any partition, or 0 if the boot sector has code where the table would be.
func lastOfMBR(h head) (last uint64) {
	const tableAt, entrySize, entries = 446, 16, 4
	const typeAt, startAt, countAt = 4, 8, 12
	const bootable, protective = 0x80, 0xee
	for i := range entries {
		at := tableAt + i*entrySize
		if flag := h[at]; flag != 0 && flag != bootable {
			return 0
		}
		// The entry that protects a GPT may claim more than there is.
		if kind := h[at+typeAt]; kind != 0 && kind != protective {
			last = max(last, lastSector((h.uint32(at+startAt)+h.uint32(at+countAt))*sector))
		}
	}
	return last
}
