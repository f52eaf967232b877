package image

import (
	"bytes"
	"path"
)

const convertIt = "turn it into qcow2 with qemu-img convert"

// describeUnsupported says what a file is and how to convert it, if people may mistake it for a usable disk.
func describeUnsupported(h head) string {
	switch {
	case h.has(0, "encrcdsa"):
		return "an encrypted dmg; decrypt it on a Mac with hdiutil convert"
	case h.has(0, "sprs"), h.has(0, "shdw"):
		return "one of Apple's sparse images; turn it into a raw disk on a Mac"
	case h.has(0, "xar!"):
		return "an installer package, not a disk; make an ISO or a dmg of it on a Mac"
	case h.has(0, "# Disk DescriptorFile"), h.has(0, "COWD"):
		return splitVMDK
	case h.has(0, "QED\x00"):
		return "a qed disk; " + convertIt
	case h.has(0, "WithoutFreeSpace"), h.has(0, "WithouFreSpacExt"):
		return "a Parallels disk; " + convertIt
	case h.has(0, "LUKS\xba\xbe"):
		return "an encrypted disk; decrypt it first"
	case h.has(0, "version https://git-lfs"):
		return "a Git LFS pointer, not the disk itself; fetch that with git lfs pull"
	case h.isTarOf(".ovf"):
		return "an OVA archive; unpack it with tar, and give the vmdk in it"
	case h.has(0, "\x1f\x8b"), h.has(0, "\xfd7zXZ"), h.has(0, "\x28\xb5\x2f\xfd"), h.has(0, "BZh"), h.has(0, "\x04\x22\x4d\x18"),
		h.has(0, "PK\x03\x04"), h.has(0, "7z\xbc\xaf"), h.has(0, "Rar!\x1a\x07"), h.has(257, "ustar"):
		return "an archive or a compressed file; unpack it first"
	}
	return ""
}

// describeStray says what a file may be that has failed to pass for a raw disk. Its signs are too weak to go by before that.
func describeStray(h head) string {
	text := bytes.ToLower(bytes.TrimLeft(h[:sector], "\ufeff \t\r\n"))
	switch {
	case bytes.HasPrefix(text, []byte("<!doctype html")), bytes.HasPrefix(text, []byte("<html")):
		return "a web page, not a disk; use the address of the download itself"
	case h.has(0, "\x78\x01"), h.has(0, "\x78\x9c"), h.has(0, "\x78\xda"), h.has(0, "bvx"): // zlib and LZFSE
		return "not a disk, but may be a truncated dmg; copy or download it again"
	}
	return "not a disk; give a qcow2, vmdk, vhd, vhdx, vdi or dmg, or a raw disk with a partition table or a file system"
}

// isTarOf reports whether the file is a tar whose first entry has this extension.
func (h head) isTarOf(extension string) bool {
	const nameSize = 100
	name, _, _ := bytes.Cut(h[:nameSize], []byte{0})
	return h.has(257, "ustar") && path.Ext(string(name)) == extension
}
