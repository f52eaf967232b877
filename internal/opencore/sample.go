package opencore

import (
	"bytes"
	"encoding/binary"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// sampleSize is enough for the headers of a program.
const sampleSize = 4096

// sample is as much of a loader's file as tells what kind of file it is.
type sample struct {
	head []byte
	size int64
}

// openFile finds a file by its path in the EFI folder. Like FAT, it ignores case.
type openFile func(name string) (file sample, found bool)

func (t tree) opener() openFile {
	folded := map[string][]byte{}
	for name, data := range t {
		folded[strings.ToLower(name)] = data
	}
	return func(name string) (sample, bool) {
		data, found := folded[strings.ToLower(name)]
		return sample{data[:min(len(data), sampleSize)], int64(len(data))}, found
	}
}

// opener reads a stored loader. It follows only names that a folder lists, so no path leads out of the loader.
func (s *Store) opener(l Loader) openFile {
	return func(name string) (sample, bool) {
		path := filepath.Join(s.Path(l), "EFI")
		for part := range strings.SplitSeq(name, "/") {
			entries, _ := os.ReadDir(path) // what cannot be listed counts as missing
			i := slices.IndexFunc(entries, func(entry os.DirEntry) bool { return strings.EqualFold(entry.Name(), part) })
			if i < 0 {
				return sample{}, false
			}
			path = filepath.Join(path, entries[i].Name())
		}
		file, err := readSample(path)
		return file, err == nil
	}
}

func readSample(path string) (sample, error) {
	file, err := os.Open(path)
	if err != nil {
		return sample{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return sample{}, err
	}
	head, err := io.ReadAll(io.LimitReader(file, sampleSize))
	return sample{head, info.Size()}, err
}

// The checks below return what is wrong with a file, in words that follow its name, or "".
const (
	lfsPointer  = "is a Git LFS pointer, not the file itself (run `git lfs pull`)"
	notAProgram = "is not an EFI program"
)

func isLFSPointer(data []byte) bool {
	return bytes.HasPrefix(data, []byte("version https://git-lfs."))
}

// checkContent finds what is wrong with a file of any kind.
func checkContent(file sample) string {
	switch {
	case file.size == 0:
		return "is empty"
	case isLFSPointer(file.head):
		return lfsPointer
	}
	return ""
}

func checkProgram(file sample) string {
	const appleFat, terse = "\xb9\xfa\xf1\x0e", "VZ" // the other forms of an EFI program
	if problem := checkContent(file); problem != "" {
		return problem
	}
	head := string(file.head)
	switch {
	case strings.HasPrefix(head, "MZ"):
		return checkPE(file)
	case strings.HasPrefix(head, appleFat), strings.HasPrefix(head, terse):
		return ""
	}
	return notAProgram
}

// checkPE reads the few fields that it needs, since package debug/pe may panic on a damaged file.
func checkPE(file sample) string {
	const (
		headerPointer                           = 0x3c
		machineField, sectionCount, optionalLen = 4, 6, 20 // from the header's start
		headerSize, sectionSize                 = 24, 40
		dataSize, dataStart                     = 16, 20 // from a section's start
		i386, arm64                             = 0x14c, 0xaa64
	)
	// number reads a little-endian field, and gives 0 beyond the sample.
	number := func(offset, width int64) int64 {
		var field [8]byte
		if offset+width <= int64(len(file.head)) {
			copy(field[:], file.head[offset:offset+width])
		}
		return int64(binary.LittleEndian.Uint64(field[:]))
	}
	header := number(headerPointer, 4)
	if number(header, 4) != 'P'|'E'<<8 {
		return ""
	}
	switch number(header+machineField, 2) {
	case i386:
		return "is a 32-bit program (take the one from OpenCore's X64 folder)"
	case arm64:
		return "is a program for ARM, not x86-64"
	}
	sections := header + headerSize + number(header+optionalLen, 2)
	for i := range number(header+sectionCount, 2) {
		section := sections + i*sectionSize
		if length := number(section+dataSize, 4); length > 0 && number(section+dataStart, 4)+length > file.size {
			return "is cut short"
		}
	}
	return ""
}

// checkTable relies on the length that an ACPI table states after its signature.
func checkTable(file sample) string {
	if problem := checkContent(file); problem != "" {
		return problem
	}
	if len(file.head) < 8 || int64(binary.LittleEndian.Uint32(file.head[4:])) != file.size {
		return "is not a whole, compiled ACPI table"
	}
	return ""
}
