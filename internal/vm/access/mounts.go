package access

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/mount"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/supervisor"
	"cocoon-macos/internal/vm/store"
)

// Mounter changes what a running guest has mounted. A VM has only one at a time.
type Mounter struct {
	name   string
	folder state.Machine
	lock   *state.Lock
	client *guest.Client
	logOut func()
}

// NewMounter waits for its turn to change a guest's mounts. The caller must Close it.
// The mounts belong to the VM's own user, so it uses client only if that is logged in as that user. client may be nil.
func NewMounter(ctx context.Context, s *store.Store, name string, client *guest.Client) (*Mounter, error) {
	target, err := SSHTarget(ctx, s, name, guest.Login{})
	if err != nil {
		return nil, err
	}
	m := &Mounter{name: name, folder: s.Dir.Machine(name), client: client, logOut: func() {}}
	if client == nil || client.User() != target.Login.User {
		if m.client, err = AwaitSSH(ctx, s, name, target, answerTimeout, guest.Open); err != nil {
			return nil, err
		}
		m.logOut = func() { _ = m.client.Close() }
	}
	// Most starts meet the supervisor here, which is no news to a user.
	unannounced := event.With(ctx, func(event.Event) {})
	if m.lock, err = s.Dir.Lock(unannounced, state.MountsLock(name)); err != nil {
		m.logOut()
		return nil, err
	}
	return m, nil
}

// Close lets another Mounter have its turn.
func (m *Mounter) Close() {
	m.lock.Unlock()
	m.logOut()
}

// Mount makes the guest's mounts the wanted ones, whose servers must run. Those that it has already stay as they are.
// One that fails does not keep the others from being mounted.
func (m *Mounter) Mount(ctx context.Context, wanted []mount.Mount) error {
	found, err := m.client.Mounted(ctx, mount.Address)
	if err != nil {
		return err
	}
	if len(found) > 2*mount.Max { // each could take minutes to unmount
		return fmt.Errorf("vm %q claims %d mounts, and can have %d", m.name, len(found), mount.Max)
	}
	var failures []error
	for export, folder := range found {
		if !slices.ContainsFunc(wanted, func(w mount.Mount) bool { return w.Number.Export() == export }) {
			failures = append(failures, m.unmount(ctx, folder, true)) // its server has gone
		}
	}
	for _, w := range wanted {
		if err := m.mountOne(ctx, w, found[w.Number.Export()]); err != nil {
			failures = append(failures, fmt.Errorf("vm %q cannot use %s as %s: %w", m.name, w.Host, w.Guest, err))
		}
	}
	if err := errors.Join(failures...); err != nil {
		return err
	}
	supervisor.NoteMounted(m.folder)
	return nil
}

// mountOne takes the folder on which the guest has the mount's server already, or "".
func (m *Mounter) mountOne(ctx context.Context, wanted mount.Mount, found string) error {
	inGuest := guest.Mount{Server: wanted.Number.Server(), Export: wanted.Number.Export(), Folder: wanted.Guest, ReadOnly: wanted.ReadOnly}
	if found != "" {
		if err := m.client.CheckMount(ctx, inGuest, found); !errors.Is(err, guest.ErrOtherMount) {
			return err
		}
		if err := m.client.Unmount(ctx, found, true); err != nil {
			return err
		}
	}
	return m.client.Mount(ctx, inGuest)
}

// Unmount unmounts those of the mounts that the guest has. One that fails does not keep the others mounted.
func (m *Mounter) Unmount(ctx context.Context, mounts []mount.Mount, force bool) error {
	return m.eachMounted(ctx, mounts, func(folder string) error { return m.unmount(ctx, folder, force) })
}

func (m *Mounter) eachMounted(ctx context.Context, mounts []mount.Mount, unmount func(folder string) error) error {
	if len(mounts) == 0 {
		return nil
	}
	supervisor.ForgetMounted(m.folder)
	found, err := m.client.Mounted(ctx, mount.Address)
	if err != nil {
		return err
	}
	var failures []error
	for _, each := range mounts {
		if folder, mounted := found[each.Number.Export()]; mounted {
			failures = append(failures, unmount(folder))
		}
	}
	return errors.Join(failures...)
}

func (m *Mounter) unmount(ctx context.Context, folder string, force bool) error {
	if err := m.client.Unmount(ctx, folder, force); err != nil {
		return fmt.Errorf("cannot unmount %s: %w", folder, err)
	}
	return nil
}

// MountFolders has a running guest mount what its record lists. client may be nil.
func MountFolders(ctx context.Context, s *store.Store, name string, client *guest.Client) error {
	if len(wantedMounts(s, name)) == 0 {
		return nil
	}
	mounter, err := NewMounter(ctx, s, name, client)
	if err != nil {
		return err
	}
	defer mounter.Close()
	record, err := s.Read(name) // it may have changed during the wait
	if err != nil || record.Saved != nil {
		return err
	}
	return mounter.Mount(ctx, record.Mounts)
}

// wantedMounts returns what a running guest is to mount. A VM whose record is damaged can still be logged in to.
func wantedMounts(s *store.Store, name string) []mount.Mount {
	record, err := s.Read(name)
	if err != nil || record.Saved != nil {
		return nil
	}
	return record.Mounts
}

// writableFolders returns the host's folders in which a running guest can write.
func writableFolders(s *store.Store, name string) (folders []string) {
	for _, m := range wantedMounts(s, name) {
		if !m.ReadOnly {
			folders = append(folders, m.Host)
		}
	}
	return folders
}

// mayLackMounts reports whether the guest has not mounted its folders since it last booted or resumed.
func mayLackMounts(s *store.Store, name string) bool {
	return !supervisor.Mounted(s.Dir.Machine(name)) && len(wantedMounts(s, name)) > 0
}

// mountBeforeUse keeps a command from getting ahead of the supervisor, and writing to the bare folder.
// A failure is a warning, since the command may be what mends it.
func mountBeforeUse(ctx context.Context, s *store.Store, name string, client *guest.Client) {
	if !mayLackMounts(s, name) {
		return
	}
	if err := MountFolders(ctx, s, name, client); err != nil && ctx.Err() == nil {
		event.Warnf(ctx, "%v", err)
	}
}

// RestoreMounts is MountFolders for a guest that may be booting. It leaves the work to a command that is at it already.
func RestoreMounts(ctx context.Context, s *store.Store, name string) error {
	// A resume or a change of the mounts is over once the VM's lock is free.
	if err := s.Dir.Await(ctx, state.MachineLock(name)); err != nil || !mayLackMounts(s, name) {
		return err
	}
	client, err := openWhenBooted(ctx, s, name, guest.Login{}, guest.Open)
	if err != nil {
		return err
	}
	defer client.Close()
	if err := s.Dir.Await(ctx, state.MountsLock(name)); err != nil || !mayLackMounts(s, name) {
		return err
	}
	return MountFolders(ctx, s, name, client)
}

// FlushMounts has a guest write out all that it has cached of its mounts, before its VM is removed.
// It unmounts them, since that waits for the writes, which the sync of macOS does not. client may be nil.
func FlushMounts(ctx context.Context, s *store.Store, name string, client *guest.Client) error {
	writable := slices.DeleteFunc(wantedMounts(s, name), func(m mount.Mount) bool { return m.ReadOnly })
	if len(writable) == 0 || !s.Run(name).QEMU.Alive() {
		return nil
	}
	mounter, err := NewMounter(ctx, s, name, client)
	if err == nil {
		defer mounter.Close()
		err = mounter.eachMounted(ctx, writable, func(folder string) error {
			if err := mounter.unmount(ctx, folder, false); !errors.Is(err, guest.ErrBusy) {
				return err
			}
			return nil // the guest wrote its caches out before it found the folder in use
		})
	}
	if err != nil {
		return fmt.Errorf("the guest's last writes to its mounts may be lost: %w", err)
	}
	return nil
}
