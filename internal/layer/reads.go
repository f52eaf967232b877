package layer

import (
	"encoding/binary"
	"iter"
	"os"
	"slices"

	"cocoon-macos/internal/size"
)

const (
	// readBlock is how finely reads are recorded. It is the cluster of every layer that this program writes.
	readBlock = 64 * size.KiB
	// maxReadBlocks bounds a record of reads, at 8 GiB.
	maxReadBlocks = 1 << 17
)

// Reads are the blocks of a disk that a guest has read, each once and in order. It is a series of varints,
// each the distance from the block before, since that keeps it small in a record.
type Reads []byte

// ReadRecorder collects Reads. Its zero value is ready for use.
type ReadRecorder struct {
	Reads Reads
	seen  map[int64]bool
	last  int64
}

// Add notes a read of length bytes at offset.
func (r *ReadRecorder) Add(offset, length int64) {
	if r.seen == nil {
		r.seen = map[int64]bool{}
	}
	for block := offset / readBlock; block*readBlock < offset+length && len(r.seen) < maxReadBlocks; block++ {
		if r.seen[block] {
			continue
		}
		r.seen[block] = true
		r.Reads = binary.AppendVarint(r.Reads, block-r.last)
		r.last = block
	}
}

// Blocks returns how many blocks have been read.
func (r *ReadRecorder) Blocks() int { return len(r.seen) }

// offsets yields where each block begins.
func (r Reads) offsets() iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		var block int64
		for rest := []byte(r); len(rest) > 0; {
			distance, width := binary.Varint(rest)
			block += distance
			if width <= 0 || !yield(uint64(block*readBlock)) {
				return
			}
			rest = rest[width:]
		}
	}
}

// Locate calls visit, in order, with each stretch of a layer's file that QEMU reads to answer these reads of a stack.
// That includes the tables of the layers that pass a read on.
func (s *Store) Locate(stack Stack, reads Reads, visit func(layer int, offset, length int64)) error {
	maps := make([]*clusterMap, len(stack))
	for i, name := range stack {
		file, _, err := s.open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		if maps[i], err = readClusterMap(file); err != nil {
			return err
		}
	}
	for place := range reads.offsets() {
		for i, clusters := range slices.Backward(maps) {
			answered, err := clusters.locate(place, func(offset, length uint64) { visit(i, int64(offset), int64(length)) })
			if err != nil {
				return err
			}
			if answered {
				break
			}
		}
	}
	return nil
}

// clusterMap says where in a qcow2 file the clusters of its disk are.
type clusterMap struct {
	rawHeader
	file *os.File
	l1   []byte
}

func readClusterMap(file *os.File) (*clusterMap, error) {
	header, err := readRawHeader(file)
	if err != nil {
		return nil, err
	}
	m := &clusterMap{rawHeader: header, file: file, l1: make([]byte, 8*header.L1Entries)}
	_, err = file.ReadAt(m.l1, int64(header.L1Offset))
	return m, err
}

// locate visits what a read of the block at place needs of the file, and reports whether the layer beneath is spared.
func (m *clusterMap) locate(place uint64, visit func(offset, length uint64)) (answered bool, err error) {
	cluster := uint64(1) << m.ClusterBits
	perTable := cluster / m.l2EntryWidth()
	l1Index := place / cluster / perTable
	if place >= m.Size || l1Index >= uint64(m.L1Entries) {
		return true, nil
	}
	table := binary.BigEndian.Uint64(m.l1[8*l1Index:]) & entryOffset
	if table == 0 {
		return false, nil
	}
	visit(table, cluster)
	var raw [8]byte
	if _, err := m.file.ReadAt(raw[:], int64(table+place/cluster%perTable*m.l2EntryWidth())); err != nil {
		return false, err
	}
	switch entry := binary.BigEndian.Uint64(raw[:]); {
	case entry&entryCompressed != 0:
		start, lastSector := m.compressedExtent(entry)
		visit(start, lastSector+512-start)
	case entry&entryZero != 0:
	case entry&entryOffset != 0:
		visit(entry&entryOffset+place%cluster, min(cluster, uint64(readBlock)))
	default:
		return false, nil
	}
	return true, nil
}
