package power

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"cocoon-macos/internal/lazy"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/supervisor"
	"cocoon-macos/internal/vm/store"
)

// fetchers are connections to the fetchers of a VM's layers. They keep those from ending before QEMU has connected.
type fetchers map[lazy.Key]*lazy.Conn

// openFetchers returns once QEMU could read each of a VM's layers that is still downloading.
func openFetchers(ctx context.Context, vm *store.Locked) (fetchers, error) {
	open := fetchers{}
	for _, key := range vm.Store.Downloads.Partial(vm.Downloads) {
		conn, err := vm.Store.Downloads.Open(ctx, key)
		if errors.Is(err, lazy.ErrEnded) {
			continue
		}
		if err != nil {
			open.close()
			return nil, fmt.Errorf("the image of vm %q cannot be downloaded: %w", vm.Name, err)
		}
		open[key] = conn
	}
	return open, nil
}

func (f fetchers) close() {
	for _, conn := range f {
		conn.Close()
	}
}

// serve has a machine read from the fetchers, and returns what its supervisor is to watch.
func (f fetchers) serve(vm *store.Locked, machine *qemu.Spec) (downloads []supervisor.Download) {
	for name, key := range vm.Downloads {
		file := relative(vm.Store, vm.Store.Layers.Path(name))
		for i := range machine.Disks {
			drive := &machine.Disks[i].Drive
			if f[key] == nil || !slices.Contains(drive.Files, file) {
				continue
			}
			if drive.Sockets == nil {
				drive.Sockets = map[string]string{}
			}
			drive.Sockets[file] = relative(vm.Store, vm.Store.Downloads.Socket(key))
			downloads = append(downloads, supervisor.Download{Key: key, Drive: *drive, File: file})
		}
	}
	return downloads
}
