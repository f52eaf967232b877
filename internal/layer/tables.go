package layer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

const (
	// entryCopied says that a cluster has one reference, so that QEMU writes to it in place.
	entryCopied = 1 << 63

	l1Reserved = 1<<64 - 1 - entryCopied - entryOffset
	l2Reserved = l1Reserved - entryCompressed - entryZero

	version2RefcountOrder = 4
	maxRefcountOrder      = 6
)

var errPastEnd = errors.New("it is cut short, or its tables point past its end")

// tableCheck compares a qcow2's refcounts with what its tables refer to.
type tableCheck struct {
	rawHeader
	file    io.ReaderAt
	length  uint64
	cluster uint64

	refcountBlocks [][]byte // nil where the file has none
	references     []uint64 // by cluster, as found so far
}

// checkTables finds what `qemu-img check` calls corruption. Leaked clusters, as a power cut leaves, harm nothing.
// It is written here because starting qemu-img for each layer would be nearly all of a verify's time.
func checkTables(file io.ReaderAt, length int64) error {
	raw, err := readRawHeader(file)
	if err != nil {
		return err
	}
	if raw.RefcountOrder > maxRefcountOrder || raw.RefcountClusters == 0 {
		return errors.New("the qcow2 has a damaged header")
	}
	c := &tableCheck{rawHeader: raw, file: file, length: uint64(length), cluster: 1 << raw.ClusterBits}
	c.references = make([]uint64, (c.length+c.cluster-1)/c.cluster)
	c.references[0] = 1 // the header
	if err := c.readRefcounts(); err != nil {
		return err
	}
	if err := c.walkL1(); err != nil {
		return err
	}
	for index, found := range c.references {
		if stored := c.refcount(uint64(index)); found > stored {
			return fmt.Errorf("its tables are unsound: cluster %d has %d references, and a refcount of %d", index, found, stored)
		}
	}
	return nil
}

// refer counts a reference to each cluster that these bytes touch.
func (c *tableCheck) refer(offset, bytes uint64) error {
	if offset >= c.length || bytes > c.length-offset {
		return errPastEnd
	}
	for index := offset / c.cluster; index*c.cluster < offset+bytes; index++ {
		c.references[index]++
	}
	return nil
}

// readTable reads a table, which begins a cluster, and counts the reference to it.
func (c *tableCheck) readTable(offset, bytes uint64) ([]byte, error) {
	if offset%c.cluster != 0 {
		return nil, unsoundEntry(offset)
	}
	if err := c.refer(offset, bytes); err != nil {
		return nil, err
	}
	if c.references[offset/c.cluster] > 1 { // this also bounds the work on a damaged file
		return nil, fmt.Errorf("its tables are unsound: the one at byte %d shares its cluster", offset)
	}
	table := make([]byte, bytes)
	_, err := c.file.ReadAt(table, int64(offset))
	return table, err
}

func unsoundEntry(entry uint64) error {
	return fmt.Errorf("its tables are unsound: they hold the impossible entry %#x", entry)
}

func (c *tableCheck) readRefcounts() error {
	table, err := c.readTable(c.RefcountOffset, uint64(c.RefcountClusters)*c.cluster)
	if err != nil {
		return err
	}
	for index := range len(table) / 8 {
		entry := binary.BigEndian.Uint64(table[8*index:])
		if entry == 0 {
			continue
		}
		block, err := c.readTable(entry, c.cluster)
		if err != nil {
			return err
		}
		c.refcountBlocks = append(c.refcountBlocks, make([][]byte, index-len(c.refcountBlocks))...)
		c.refcountBlocks = append(c.refcountBlocks, block)
	}
	return nil
}

// refcount returns the count that the file stores for a cluster.
func (c *tableCheck) refcount(index uint64) (count uint64) {
	bits := uint64(1) << c.RefcountOrder
	perBlock := c.cluster * 8 / bits
	if index/perBlock >= uint64(len(c.refcountBlocks)) || c.refcountBlocks[index/perBlock] == nil {
		return 0
	}
	firstBit := index % perBlock * bits
	field := c.refcountBlocks[index/perBlock][firstBit/8:]
	if bits < 8 {
		return uint64(field[0]) >> (firstBit % 8) & (1<<bits - 1)
	}
	for _, digit := range field[:bits/8] {
		count = count<<8 | uint64(digit)
	}
	return count
}

// copiedFlagFits reports whether an entry is marked as copied just if its cluster has a refcount of one.
func (c *tableCheck) copiedFlagFits(entry uint64) bool {
	return (entry&entryCopied != 0) == (c.refcount(entry&entryOffset/c.cluster) == 1)
}

func (c *tableCheck) walkL1() error {
	perL1Entry := c.cluster / c.l2EntryWidth() * c.cluster
	if uint64(c.L1Entries)*perL1Entry < c.Size {
		return errors.New("its tables are unsound: they do not cover the disk")
	}
	l1, err := c.readTable(c.L1Offset, 8*uint64(c.L1Entries))
	if err != nil {
		return err
	}
	for index := range uint64(c.L1Entries) {
		entry := binary.BigEndian.Uint64(l1[8*index:])
		if entry&l1Reserved != 0 {
			return unsoundEntry(entry)
		}
		if entry&entryOffset == 0 {
			continue
		}
		if err := c.walkL2(entry&entryOffset, index*perL1Entry); err != nil {
			return err
		}
		if !c.copiedFlagFits(entry) {
			return unsoundEntry(entry)
		}
	}
	return nil
}

// walkL2 checks the table at offset, whose first entry is for this place on the disk.
func (c *tableCheck) walkL2(offset, place uint64) error {
	l2, err := c.readTable(offset, c.cluster)
	if err != nil {
		return err
	}
	width := c.l2EntryWidth()
	for index := range c.cluster / width {
		entry := binary.BigEndian.Uint64(l2[index*width:])
		if entry == 0 {
			continue
		}
		if c.requiredLength(l2[index*width:][:width], place+index*c.cluster) > c.length {
			return errPastEnd
		}
		if err := c.checkL2Entry(entry); err != nil {
			return err
		}
	}
	return nil
}

func (c *tableCheck) checkL2Entry(entry uint64) error {
	offset := entry & entryOffset
	switch {
	case entry&entryCompressed != 0 && entry&entryCopied == 0:
		start, lastSector := c.compressedExtent(entry)
		return c.refer(start&^511, lastSector+1-start&^511)
	case entry&(entryCompressed|l2Reserved) != 0, offset%c.cluster != 0:
		return unsoundEntry(entry)
	case offset == 0:
		return nil
	case !c.copiedFlagFits(entry):
		return unsoundEntry(entry)
	}
	return c.refer(offset, 1)
}
