package qemu

import (
	"context"
	"slices"
)

// This file has the layers that QEMU reads by NBD while they download.

// reconnectSeconds is how long a read waits for a server that has died. It then fails, and the guest pauses.
const reconnectSeconds = 10

// nbdNode is the JSON form of -blockdev for a connection to an NBD server.
type nbdNode struct {
	Driver         string        `json:"driver"`
	Name           string        `json:"node-name"`
	ReadOnly       bool          `json:"read-only"`
	Server         socketAddress `json:"server"`
	ReconnectDelay int           `json:"reconnect-delay"`
}

type socketAddress struct {
	Type string `json:"type"`
	Path string `json:"path"`
}

// namedFileNode is the argument of blockdev-add for a file that takes the place of an nbdNode.
type namedFileNode struct {
	fileNode
	Name     string `json:"node-name"`
	ReadOnly bool   `json:"read-only"`
}

// nodeOver is a node whose file is another node, by name.
type nodeOver struct {
	node
	File string `json:"file"`
}

// QEMU takes node names of up to 31 characters.
func (d Drive) nbdName(i int) string  { return "n-" + d.nodeName(i) }
func (d Drive) fileName(i int) string { return "f-" + d.nodeName(i) }

// blockdevs returns the values of -blockdev for one file of the drive.
func (d Drive) blockdevs(i int, ioUring bool) []string {
	socket, isRemote := d.Sockets[d.Files[i]]
	if !isRemote {
		return []string{encode(d.node(i, ioUring))}
	}
	server := nbdNode{Driver: "nbd", Name: d.nbdName(i), ReadOnly: true, Server: socketAddress{"unix", socket}, ReconnectDelay: reconnectSeconds}
	return []string{encode(server), encode(nodeOver{d.node(i, ioUring), server.Name})}
}

// SwitchToFile has QEMU read one of a drive's files from the host, and no longer by NBD. The guest runs on.
// It can be repeated after a kill.
func (m *Monitor) SwitchToFile(ctx context.Context, drive Drive, file string, ioUring bool) error {
	i := slices.Index(drive.Files, file)
	nodes, err := m.nodeNames(ctx)
	if err != nil || i < 0 || !slices.Contains(nodes, drive.nbdName(i)) {
		return err
	}
	layer := drive.node(i, ioUring)
	if !slices.Contains(nodes, drive.fileName(i)) {
		if err := do(ctx, m, "blockdev-add", namedFileNode{layer.File, drive.fileName(i), true}); err != nil {
			return err
		}
	}
	err = do(ctx, m, "blockdev-reopen", struct {
		Options []nodeOver `json:"options"`
	}{[]nodeOver{{layer, drive.fileName(i)}}})
	if err != nil {
		return err
	}
	return do(ctx, m, "blockdev-del", namedNode{drive.nbdName(i)})
}

// FoundDiskFull reports whether a guest in the state IOError has met a full disk, and not a read that failed.
func (m *Monitor) FoundDiskFull(ctx context.Context) (bool, error) {
	type device struct {
		Status string `json:"io-status"`
	}
	devices, err := call[[]device](ctx, m, "query-block", none{})
	return slices.Contains(devices, device{"nospace"}), err
}
