package layer

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"os"
	"strings"
)

const (
	sealSuffix = ".seal"
	sealMagic  = "cmseal01"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(data []byte) uint32 { return crc32.Checksum(data, castagnoli) }

// seal is what was known of a file when it stopped changing.
//
// It lies beside the file, and not in a record, for two reasons. Many records name one file. And a server
// of an earlier release, which may still be running, would neither start nor remove a VM with an unknown field.
// Such a release makes no seals, so a file without one is never an error.
type seal struct {
	sealHead
	blocks []uint32 // for saved RAM, the checksum of each block
}

// sealHead begins a seal's file. The blocks follow, and then the checksum of all before it.
type sealHead struct {
	Magic  [len(sealMagic)]byte
	Length int64
	// Checked is, for shared RAM, the file as it was when all of its blocks last matched.
	Checked fileStamp
}

func (s *Store) sealPath(name Name) string { return s.Path(name) + sealSuffix }

// sealedName returns the file that a folder entry is the seal of, or else the entry itself.
func sealedName(entry string) Name { return Name(strings.TrimSuffix(entry, sealSuffix)) }

func (s seal) encode() []byte {
	s.Magic = [len(sealMagic)]byte([]byte(sealMagic))
	data, _ := binary.Append(nil, binary.BigEndian, s.sealHead) // never fails for a fixed size
	for _, sum := range s.blocks {
		data = binary.BigEndian.AppendUint32(data, sum)
	}
	return binary.BigEndian.AppendUint32(data, checksum(data))
}

// readSeal returns a file's seal. A damaged seal counts as none, so that it cannot condemn a sound file.
func (s *Store) readSeal(name Name) (found seal, ok bool) {
	data, err := os.ReadFile(s.sealPath(name))
	if err != nil || len(data) < binary.Size(found.sealHead)+crc32.Size || !bytes.HasPrefix(data, []byte(sealMagic)) {
		return seal{}, false
	}
	body := data[:len(data)-crc32.Size]
	if checksum(body) != binary.BigEndian.Uint32(data[len(body):]) {
		return seal{}, false
	}
	headSize, _ := binary.Decode(body, binary.BigEndian, &found.sealHead) // its length was checked
	found.blocks = make([]uint32, (len(body)-headSize)/crc32.Size)
	_, err = binary.Decode(body[headSize:], binary.BigEndian, found.blocks)
	return found, err == nil
}
