package qemu

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
)

// node is the JSON form of -blockdev, and the argument of blockdev-add.
type node struct {
	Driver       string   `json:"driver"`
	Name         string   `json:"node-name"`
	ReadOnly     bool     `json:"read-only,omitempty"`
	Discard      string   `json:"discard,omitempty"`
	DetectZeroes string   `json:"detect-zeroes,omitempty"`
	File         fileNode `json:"file"`
	Backing      *backing `json:"backing,omitempty"`
}

type fileNode struct {
	Driver   string `json:"driver"`
	Filename string `json:"filename"`
	AIO      string `json:"aio,omitempty"`
}

// backing names the node beneath. Without one it is null, which keeps QEMU from
// following the name in the file's header.
type backing string

func (b backing) MarshalJSON() ([]byte, error) {
	if b == "" {
		return []byte("null"), nil
	}
	return []byte(`"` + b + `"`), nil
}

// nodeName depends on the file alone, so a later command can tell what QEMU has open.
func (d Drive) nodeName(i int) string {
	sum := sha256.Sum256([]byte(d.Files[i]))
	return fmt.Sprintf("%s-%x", d.ID, sum[:8])
}

func (d Drive) top() string { return d.nodeName(len(d.Files) - 1) }

func (d Drive) node(i int, ioUring bool) node {
	n := node{Driver: "raw", Name: d.nodeName(i), File: fileNode{Driver: "file", Filename: d.Files[i]}}
	if ioUring {
		n.File.AIO = "io_uring"
	}
	n.ReadOnly = d.ReadOnly || i < len(d.Files)-1
	if !n.ReadOnly {
		n.Discard = "unmap"
		n.DetectZeroes = "unmap"
	}
	if !d.Raw {
		n.Driver = "qcow2"
		n.Backing = new(backing)
		if i > 0 {
			*n.Backing = backing(d.nodeName(i - 1))
		}
	}
	return n
}

type snapshotAction struct {
	Type string `json:"type"`
	Data struct {
		Node    string `json:"node"`
		Overlay string `json:"overlay"`
	} `json:"data"`
}

// SwitchTops has QEMU write to the last file of each drive, all from one instant.
// QEMU must be writing to that file already, or to the one before it, in which case the last
// must be empty. SwitchTops can be repeated after a kill.
func (m *Monitor) SwitchTops(ctx context.Context, drives []Drive, ioUring bool) error {
	active, err := m.activeNodes(ctx)
	if err != nil {
		return err
	}
	var actions []snapshotAction
	for _, drive := range drives {
		last := len(drive.Files) - 1
		if slices.Contains(active, drive.top()) {
			continue
		}
		if last == 0 || !slices.Contains(active, drive.nodeName(last-1)) {
			return fmt.Errorf("QEMU does not have the recorded layers of drive %s open; stop the VM and start it again", drive.ID)
		}
		if err := m.addTop(ctx, drive.node(last, ioUring)); err != nil {
			return err
		}
		action := snapshotAction{Type: "blockdev-snapshot"}
		action.Data.Node = drive.nodeName(last - 1)
		action.Data.Overlay = drive.top()
		actions = append(actions, action)
	}
	if len(actions) == 0 {
		return nil
	}
	return do(ctx, m, "transaction", struct {
		Actions []snapshotAction `json:"actions"`
	}{actions})
}

type namedNode struct {
	Name string `json:"node-name"`
}

func (m *Monitor) activeNodes(ctx context.Context) ([]string, error) {
	devices, err := call[[]struct {
		Inserted namedNode `json:"inserted"`
	}](ctx, m, "query-block", none{})
	var names []string
	for _, d := range devices {
		names = append(names, d.Inserted.Name)
	}
	return names, err
}

func (m *Monitor) addTop(ctx context.Context, top node) error {
	*top.Backing = "" // the transaction attaches it
	failure := do(ctx, m, "blockdev-add", top)
	if failure == nil {
		return nil
	}
	// A command that was killed may have added it.
	if nodes, err := m.nodeNames(ctx); err == nil && slices.Contains(nodes, top.Name) {
		return nil
	}
	return failure
}

func (m *Monitor) nodeNames(ctx context.Context) (names []string, err error) {
	nodes, err := call[[]namedNode](ctx, m, "query-named-block-nodes", struct {
		Flat bool `json:"flat"`
	}{true})
	for _, node := range nodes {
		names = append(names, node.Name)
	}
	return names, err
}

// CompletedWrites counts the writes, flushes and discards that the guest has completed on all its drives.
func (m *Monitor) CompletedWrites(ctx context.Context) (uint64, error) {
	drives, err := call[[]struct {
		Stats struct {
			Writes   uint64 `json:"wr_operations"`
			Flushes  uint64 `json:"flush_operations"`
			Discards uint64 `json:"unmap_operations"`
		} `json:"stats"`
	}](ctx, m, "query-blockstats", none{})
	var count uint64
	for _, drive := range drives {
		count += drive.Stats.Writes + drive.Stats.Flushes + drive.Stats.Discards
	}
	return count, err
}
