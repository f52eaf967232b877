package network

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"cocoon-macos/internal/state"
)

const (
	noteVersion = 1
	noteSuffix  = ".json"
)

// note says what may exist on the host for one VM. It is written before anything is
// made and removed after everything has gone.
type note struct {
	Version int    `json:"version"`
	Root    string `json:"root"` // the state directory that made it
	Config  Config `json:"config"`
	Attachment
	Chain     chain          `json:"chain,omitzero"`      // set from before ADD until after DEL
	Joined    bool           `json:"joined,omitempty"`    // ADD has finished
	Addresses []netip.Prefix `json:"addresses,omitempty"` // what the plugins put on their interface

	dir  state.Dir
	vmid string
}

func notePath(dir state.Dir, vmid string) string {
	return filepath.Join(dir.Networks(), vmid+noteSuffix)
}

// readNote returns a note without a Version if the VM has nothing on the host.
func readNote(dir state.Dir, vmid string) (*note, error) {
	if !state.IsID(vmid) {
		return nil, fmt.Errorf("%q is not a VM's id", vmid)
	}
	n, err := state.ReadRecord[note](notePath(dir, vmid), noteVersion)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	n.dir, n.vmid = dir, vmid
	if n.isCopy() {
		n = note{dir: dir, vmid: vmid}
	}
	return &n, nil
}

// isCopy tells a copied state directory, which must leave the original's devices
// alone, from a moved one, which still owns them.
func (n *note) isCopy() bool {
	if n.Root == "" || n.Root == n.dir.Root() {
		return false
	}
	origin, err := state.Open(n.Root)
	if err != nil {
		return true
	}
	theirs, err := os.Stat(filepath.Dir(notePath(origin, n.vmid)))
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	if ours, err := os.Stat(n.dir.Networks()); err == nil && os.SameFile(ours, theirs) {
		return false
	}
	_, err = os.Stat(notePath(origin, n.vmid))
	return err == nil
}

func (n *note) exists() bool { return n.Version != 0 }

func (n *note) cacheDir() string { return filepath.Join(n.dir.Networks(), n.vmid+".cni") }

func (n *note) save() error {
	n.Version, n.Root = noteVersion, n.dir.Root()
	return state.WriteRecord(n.dir, notePath(n.dir, n.vmid), n)
}

func (n *note) remove() error {
	if err := os.RemoveAll(n.cacheDir()); err != nil {
		return err
	}
	return state.Remove(notePath(n.dir, n.vmid))
}

// Lookup returns what Attach last made for a VM, without looking at the host.
// A VM that has nothing there, as in user mode, gets the zero Attachment.
func Lookup(dir state.Dir, vmid string) (Attachment, error) {
	n, err := readNote(dir, vmid)
	if err != nil {
		return Attachment{}, err
	}
	return n.Attachment, nil
}

// Attached lists the VMs that may have something on the host.
func Attached(dir state.Dir) (vmids []string, err error) {
	names, err := state.Names(dir.Networks())
	for _, name := range names {
		if vmid, ok := strings.CutSuffix(name, noteSuffix); ok && state.IsID(vmid) {
			vmids = append(vmids, vmid)
		}
	}
	return vmids, err
}
