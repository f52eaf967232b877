package image

import (
	"bytes"
	"encoding/binary"
	"io"
	"regexp"
	"sync"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/layer"
)

// format is how a file holds a disk. All but iso and vhd are the names of QEMU's drivers.
type format string

const (
	qcow2 format = "qcow2"
	raw   format = "raw"
	vmdk  format = "vmdk"
	vhd   format = "vhd"
	vhdx  format = "vhdx"
	vdi   format = "vdi"
	dmg   format = "dmg"
	iso   format = "iso"
)

const (
	sector   = 512
	headSize = 64 << 10
)

// head is the start of a file, padded with zeros to headSize.
type head []byte

func (h head) has(offset int, magic string) bool { return bytes.HasPrefix(h[offset:], []byte(magic)) }

func (h head) uint32(offset int) uint64 { return uint64(binary.LittleEndian.Uint32(h[offset:])) }
func (h head) uint64(offset int) uint64 { return binary.LittleEndian.Uint64(h[offset:]) }

// detect tells a file's format from its content, so that QEMU never has to. It refuses
// a file that is no disk, is cut short, or would have QEMU open another file.
func detect(file io.ReaderAt, length int64) (format, error) {
	h := make(head, headSize)
	if n, err := file.ReadAt(h, 0); int64(n) < min(length, headSize) {
		return "", err
	}
	tail := readTail(file, length)
	switch {
	case h.has(0, layer.Magic):
		_, err := layer.CheckStandalone(file, length)
		return qcow2, err
	case h.has(0, "KDMV"):
		return vmdk, checkVMDK(h)
	case h.has(0, "vhdxfile"): // QEMU refuses one that has a parent or is cut short
		return vhdx, nil
	case h.has(0x40, "\x7f\x10\xda\xbe"):
		return vdi, checkVDI(h, length)
	case h.has(0, vhdMagic), tail.has(0, vhdMagic):
		return vhd, checkVHD(tail, length)
	case h.has(0x8001, "CD001"), h.has(0x8001, "BEA01"):
		return iso, checkISO(h, length)
	case tail.has(0, "koly"):
		return dmg, nil
	}
	if problem := describeUnsupported(h); problem != "" {
		return "", fault.Invalid.Errorf("it is %s", problem)
	}
	return raw, checkRaw(h, length)
}

var (
	vmdkParent = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`parentFileNameHint\W{0,4}([^"\n]{0,255})`)
	})
	vmdkSingle = regexp.MustCompile(`createType\s*=\s*"(monolithicSparse|streamOptimized)"`)
)

func checkVMDK(h head) error {
	const capacityAt, descriptorEnd = 12, 21 * sector
	descriptor := h[sector:descriptorEnd]
	if m := vmdkParent().FindSubmatch(descriptor); m != nil {
		return layer.ExternalFileError(string(m[1]))
	}
	// With no capacity of its own, QEMU would open the files that the descriptor lists.
	if h.uint64(capacityAt) == 0 || !vmdkSingle.Match(descriptor) {
		return fault.Invalid.Errorf("it is %s", splitVMDK)
	}
	return nil
}

const splitVMDK = "a vmdk that keeps data in other files; if you trust it, join them with qemu-img convert"

func checkVDI(h head, length int64) error {
	const dataAt, blockSizeAt, allocatedAt, parentAt = 0x158, 0x178, 0x184, 0x1a8
	if !allZero(h[parentAt:][:32]) {
		return fault.Invalid.Errorf("it is a vdi that holds only the changes to another; merge them with VBoxManage clonemedium")
	}
	if h.uint32(dataAt)+h.uint32(allocatedAt)*h.uint32(blockSizeAt) > uint64(length) {
		return errCutShort(vdi)
	}
	return nil
}

func errCutShort(f format) error {
	return fault.Invalid.Errorf("the %s disk is truncated; copy or download it again", f)
}

const vhdMagic = "conectix"

// checkVHD reads the footer, which a dynamic disk has at both ends.
func checkVHD(footer head, length int64) error {
	const sizeAt, kindAt = 48, 60
	const fixed, differencing = 2, 4
	kind := binary.BigEndian.Uint32(footer[kindAt:])
	switch {
	case !footer.has(0, vhdMagic), kind == fixed && binary.BigEndian.Uint64(footer[sizeAt:]) > uint64(length-sector):
		return errCutShort(vhd)
	case kind == differencing:
		return fault.Invalid.Errorf("it is a vhd that holds only the changes to another; merge them first")
	}
	return nil
}

func checkISO(h head, length int64) error {
	const blocksAt, blockSize = 0x8050, 2048
	if h.has(0x8000, "\x01CD001") && h.uint32(blocksAt)*blockSize > uint64(length) {
		return errCutShort(iso)
	}
	return nil
}

// readTail returns the last sector, which alone tells a dmg (UDIF) or a fixed vhd.
func readTail(file io.ReaderAt, length int64) head {
	tail := make(head, sector)
	if length >= sector {
		_, _ = file.ReadAt(tail, length-sector) // an unreadable one tells nothing, and QEMU reports it
	}
	return tail
}

func allZero(data []byte) bool {
	return len(data) == 0 || data[0] == 0 && bytes.Equal(data[1:], data[:len(data)-1])
}
