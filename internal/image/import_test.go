package image

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/progress"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/state"
	"cocoon-macos/test/remote"
)

// converted returns a raw disk in another format, under a name that tells nothing or misleads.
func converted(t *testing.T, source string, to format, options ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "my disk, v2:final.img")
	remote.QEMUImg(t, append(append([]string{"convert", "-f", "raw", "-O", string(to)}, options...), source, path)...)
	return path
}

// asVHD returns a vhd of the disk's exact size, whose geometry is smaller, as Virtual PC's is.
func asVHD(t *testing.T, source, subformat string) string {
	t.Helper()
	const creatorAt, cylindersAt, checksumAt = 28, 56, 64
	data := read(t, converted(t, source, "vpc", "-o", "force_size=on,subformat="+subformat))
	footer := data[len(data)-sector:]
	copy(footer[creatorAt:], "vpc ")
	copy(footer[cylindersAt:], "\x00\x01\x04\x11")
	clear(footer[checksumAt:][:4])
	var sum uint32
	for _, b := range footer {
		sum += uint32(b)
	}
	binary.BigEndian.PutUint32(footer[checksumAt:], ^sum)
	if subformat == "dynamic" {
		copy(data, footer)
	}
	return written(t, data)
}

func created(t *testing.T, as format, options ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "disk."+string(as))
	remote.QEMUImg(t, append(append([]string{"create", "-f", string(as)}, options...), path, "1M")...)
	return path
}

func written(t *testing.T, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, data, 0o600))
	return path
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

// with returns a MiB of zeros but for text at offset.
func with(offset int, text string) []byte {
	data := make([]byte, size.MiB)
	copy(data[offset:], text)
	return data
}

func TestImportTellsFormatsByContent(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	source := remote.RawDisk(t, 1, 3*size.MiB)
	for name, path := range map[string]string{
		"raw": source, "qcow2": converted(t, source, qcow2), "old-qcow2": converted(t, source, qcow2, "-c", "-o", "compat=0.10"),
		"vmdk": converted(t, source, vmdk), "stream-vmdk": converted(t, source, vmdk, "-o", "subformat=streamOptimized"),
		"vhdx": converted(t, source, vhdx), "vdi": converted(t, source, vdi),
		"fixed-vhd": asVHD(t, source, "fixed"), "dynamic-vhd": asVHD(t, source, "dynamic"),
	} {
		var last atomic.Pointer[progress.Update]
		img, err := h.Import(t.Context(), path, name, ImportOptions{Progress: func(u progress.Update) { last.Store(&u) }})
		if u := last.Load(); err != nil || u.Done != u.Total || img.VirtualSize != 3*size.MiB {
			t.Fatalf("%s: %+v, %v, with the last progress %+v", name, img, err, u)
		}
		h.wantSame(img, source, raw)
		if sum, err := layer.Hash(t.Context(), h.layers.Path(img.Layers.Top())); sum != img.Digest() {
			t.Errorf("%s: the layer %s has the digest %s, %v", name, img.Layers.Top(), sum, err)
		}
	}
	h.add(written(t, with(0, "")), "blank")
	h.add(written(t, with(32, "NXSB\x00\x10\x00\x00\x00\x01")), "apfs-that-just-fits")
	mbr := with(446, "\x80\x00\x00\x00\xaf\x00\x00\x00\x01\x00\x00\x00\xff\x07")
	copy(mbr[510:], "\x55\xaa")
	h.add(written(t, mbr), "partition-that-just-fits")
}

func TestImportKeepsHoles(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	path := filepath.Join(t.TempDir(), "disk")
	remote.QEMUImg(t, "create", "-f", "qcow2", "-o", "preallocation=metadata", path, "64M")
	if used := state.DiskUsage(h.layers.Path(h.add(path, "a").Layers.Top())); used > 8*size.MiB {
		t.Errorf("an empty disk takes %d bytes", used)
	}
}

func TestImportRefuses(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	source := remote.RawDisk(t, 1, 3*size.MiB)
	cut := func(path string) string {
		data := read(t, path)
		return written(t, data[:len(data)*3/4])
	}
	fifo := filepath.Join(t.TempDir(), "fifo")
	must(t, syscall.Mkfifo(fifo, 0o600))
	hollow := read(t, created(t, vmdk))
	binary.LittleEndian.PutUint64(hollow[12:], 0)
	child := read(t, created(t, vdi))
	child[0x1a8] = 1
	gpt := with(sector, "EFI PART")
	binary.LittleEndian.PutUint64(gpt[sector+32:], 1<<20)
	mbr := with(446, "\x80\x00\x00\x00\xaf\x00\x00\x00\x01\x00\x00\x00\x00\x08") // 2048 sectors after the first
	copy(mbr[510:], "\x55\xaa")
	hfs := with(1024, "H+\x00\x04")
	copy(hfs[1024+40:], "\x00\x00\x10\x00\x00\x00\x01\x01") // 257 blocks of 4 KiB
	cd := with(0x8000, "\x01CD001")
	binary.LittleEndian.PutUint32(cd[0x8050:], 513)
	changes := read(t, asVHD(t, source, "dynamic"))
	changes[len(changes)-sector+63] = 4
	ova := with(257, "ustar")
	copy(ova, "mac.ovf")
	split := created(t, vmdk, "-o", "subformat=twoGbMaxExtentSparse")
	for _, c := range []struct{ name, path, message string }{
		{"a qcow2 on a host file", created(t, qcow2, "-F", "raw", "-b", source), "points at the host file"},
		{"a qcow2 on another", created(t, qcow2, "-F", "qcow2", "-b", created(t, qcow2)), "points at the host file"},
		{"a qcow2 with a data file", created(t, qcow2, "-o", "data_file="+filepath.Join(t.TempDir(), "data")), "another file"},
		{"a vmdk on another", created(t, vmdk, "-F", "vmdk", "-b", created(t, vmdk)), "points at the host file"},
		{"a vmdk descriptor", created(t, vmdk, "-o", "subformat=monolithicFlat"), "other files"},
		{"one piece of a vmdk", strings.TrimSuffix(split, ".vmdk") + "-s001.vmdk", "other files"},
		{"a vmdk that is only its descriptor", written(t, hollow), "other files"},
		{"a vdi on another", written(t, child), "changes to another"},
		{"a truncated qcow2", cut(converted(t, source, qcow2)), "truncated"},
		{"a truncated vmdk", cut(converted(t, source, vmdk)), "damaged"},
		{"a truncated stream vmdk", cut(converted(t, source, vmdk, "-o", "subformat=streamOptimized")), "damaged"},
		{"a truncated vhdx", cut(converted(t, source, vhdx, "-o", "block_size=1M")), "damaged"},
		{"a truncated vdi", cut(converted(t, source, vdi)), "truncated"},
		{"a truncated raw disk", written(t, gpt), "truncated"},
		{"a truncated MBR disk", written(t, mbr), "truncated"},
		{"a truncated APFS container", written(t, with(32, "NXSB\x00\x10\x00\x00\x01\x01")), "truncated"},
		{"a truncated HFS+ volume", written(t, hfs), "truncated"},
		{"a truncated ISO", written(t, cd), "truncated"},
		{"a truncated dynamic vhd", cut(asVHD(t, source, "dynamic")), "truncated"},
		{"a fixed vhd that lacks its start", written(t, read(t, asVHD(t, source, "fixed"))[sector:]), "truncated"},
		{"a truncated dmg", written(t, with(0, "\x78\xda")), "truncated dmg"},
		{"a vhd on another", written(t, changes), "changes to another"},
		{"a Parallels disk", created(t, "parallels"), "Parallels disk"},
		{"a qed", created(t, "qed"), "qemu-img convert"},
		{"an OVA", written(t, ova), "the vmdk in it"},
		{"a tar", written(t, with(257, "ustar")), "unpack it first"},
		{"a sparse image", written(t, with(0, "sprs")), "sparse image"},
		{"an installer package", written(t, with(0, "xar!")), "installer package"},
		{"a Git LFS pointer", written(t, []byte("version https://git-lfs.github.com/spec/v1\n")), "git lfs pull"},
		{"a web page", written(t, []byte("\n<!DOCTYPE html>")), "web page"},
		{"text", written(t, bytes.Repeat([]byte("<html>\r\n"), 4096)), "not a disk"},
		{"noise", written(t, remote.Bytes(1, size.MiB)), "not a disk"},
		{"an empty file", written(t, nil), "not a disk"},
		{"xz", written(t, with(0, "\xfd7zXZ")), "unpack it"},
		{"a dmg that is only its trailer", written(t, with(int(size.MiB)-sector, "koly")), "damaged"},
		{"an encrypted dmg", written(t, with(0, "encrcdsa")), "decrypt it"},
		{"an ISO", written(t, with(0x8001, "CD001")), "attach it to a VM with " + installerField.String()},
		{"a folder", t.TempDir(), "not a regular file"},
		{"a FIFO", fifo, "not a regular file"},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, err := h.Import(t.Context(), c.path, "a", ImportOptions{})
			wantFault(t, err, fault.Invalid, c.message)
		})
	}
	_, err := h.Import(t.Context(), source+"x", "a", ImportOptions{})
	wantFault(t, err, fault.NotFound, "no file")
	h.want(0)
}

func TestInterruptedImportLeavesNothing(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	disk := remote.Qcow2(t, 1, 4*size.MiB)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if _, err := h.Import(ctx, disk, "a", ImportOptions{Progress: func(progress.Update) { cancel() }}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	_, err := h.Import(t.Context(), disk, "a", ImportOptions{Progress: func(progress.Update) { must(t, os.Truncate(disk, 8*size.MiB)) }})
	wantFault(t, err, fault.Conflict, "changed while")
	h.want(0)
	if left, _ := state.Names(h.dir.Leases()); len(left) > 0 {
		t.Errorf("left behind: %q", left)
	}
}

func TestAnUnnamedImportCopiesAFileOnce(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	path := written(t, with(0x8001, "CD001"))
	w := h.work()
	importUnnamed := func(wantCopy bool) Image {
		t.Helper()
		var copied atomic.Bool
		img, err := h.ImportUnnamed(t.Context(), w, path, func(progress.Update) { copied.Store(true) })
		if err != nil || !img.ISO || copied.Load() != wantCopy {
			t.Fatalf("got %+v, %v; copied: %v", img, err, copied.Load())
		}
		h.wantSame(img, path, raw)
		return img
	}
	importUnnamed(true)
	first := importUnnamed(false)
	must(t, os.WriteFile(path, with(0x8001, "CD001 changed"), 0o600))
	importUnnamed(true)

	must(t, os.Remove(h.layers.Path(first.Layers.Top())))
	for _, c := range []struct {
		dryRun bool
		want   int
	}{{true, 1}, {false, 1}, {false, 0}} {
		if swept, err := h.Sweep(nil, c.dryRun); err != nil || len(swept) != c.want {
			t.Errorf("swept %v, %v; want %d", swept, err, c.want)
		}
	}
	must(t, os.Remove(h.layers.Path(importUnnamed(false).Layers.Top())))
	importUnnamed(true)
}

func FuzzDetect(f *testing.F) {
	for _, start := range []string{layer.Magic, "KDMV", "vhdxfile", string(with(0x40, "\x7f\x10\xda\xbe")[:600]), string(with(510, "\x55\xaa")[:512])} {
		f.Add([]byte(start))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		got, err := detect(bytes.NewReader(data), int64(len(data)))
		if err != nil && fault.KindOf(err) != fault.Invalid || err == nil && (got == "" || got != qcow2 && bytes.HasPrefix(data, []byte(layer.Magic))) {
			t.Errorf("got %q, %v", got, err)
		}
	})
}
