package supervisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"syscall"
	"time"

	"cocoon-macos/internal/mount"
	"cocoon-macos/internal/network"
	"cocoon-macos/internal/process"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/wait"
)

// MountServer is the process that serves one mount. That process may have died.
type MountServer struct {
	Mount   mount.Mount `json:"mount"`
	Process process.ID  `json:"process,omitzero"`
}

// EndMountServers ends the servers of a run whose QEMU has ended. They have nothing to save.
func (r Run) EndMountServers(ctx context.Context) error {
	for _, server := range r.Mounts {
		if err := server.Process.WaitOrKill(ctx, 0); err != nil {
			return err
		}
	}
	return nil
}

// servedMount is a mount whose server the supervisor keeps running.
type servedMount struct {
	mount.Mount
	id string // see mount.Terms
	// socket stays open, so that a connection made during a restart waits for the new server.
	// It is nil while the server is one that an earlier supervisor started.
	socket      *os.File
	stopKeeping func() // returns once the server will not be started again
}

// serveMounts makes the mounts that are served those that are wanted. It adopts the servers that outlived the last supervisor.
// A server that cannot start is tried again, like one that has died. The error says why it could not.
func (s *supervisor) serveMounts(ctx context.Context, settings LiveSettings) error {
	var failures []error
	for _, unwanted := range mount.Without(s.knownMounts(), settings.Mounts) {
		failures = append(failures, s.endMount(ctx, unwanted))
	}
	for _, wanted := range settings.Mounts {
		if s.mounts[wanted] != nil {
			continue
		}
		served := &servedMount{Mount: wanted, id: settings.VMID + " " + wanted.String()}
		if !s.serverOf(wanted).Alive() {
			failures = append(failures, s.startMountServer(served))
		}
		keeping, cancel := context.WithCancel(ctx)
		stopped := make(chan struct{})
		s.tasks.Go(func() {
			defer close(stopped)
			s.keepMountServer(keeping, served)
		})
		served.stopKeeping = func() {
			cancel()
			<-stopped
		}
		s.mounts[wanted] = served
	}
	return errors.Join(failures...)
}

// knownMounts lists the mounts that this supervisor serves, and those that an earlier one left.
func (s *supervisor) knownMounts() []mount.Mount {
	known := slices.Collect(maps.Keys(s.mounts))
	for _, server := range s.mountServers() {
		if s.mounts[server.Mount] == nil {
			known = append(known, server.Mount)
		}
	}
	return known
}

func (s *supervisor) mountServers() []MountServer {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.run.Mounts
}

func (s *supervisor) serverOf(m mount.Mount) process.ID {
	for _, server := range s.mountServers() {
		if server.Mount == m {
			return server.Process
		}
	}
	return process.ID{}
}

// noteServer writes the run file with a mount's new server, or without the mount if it has ended.
func (s *supervisor) noteServer(m mount.Mount, server *process.ID) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.run.Mounts = slices.DeleteFunc(slices.Clone(s.run.Mounts), func(other MountServer) bool { return other.Mount == m })
	if server != nil {
		s.run.Mounts = append(s.run.Mounts, MountServer{m, *server})
	}
	return s.run.Write(s.dir, s.folder)
}

func (s *supervisor) socketOf(m mount.Mount) string {
	return s.folder.Path(state.MountSocket(uint8(m.Number)))
}

// endMount takes a folder from the guest, whether or not the guest has unmounted it.
func (s *supervisor) endMount(ctx context.Context, m mount.Mount) error {
	if served := s.mounts[m]; served != nil {
		served.stopKeeping()
		_ = served.socket.Close()
		delete(s.mounts, m)
	}
	_ = os.Remove(s.socketOf(m))
	if err := s.serverOf(m).WaitOrKill(ctx, 0); err != nil {
		return err
	}
	return s.noteServer(m, nil)
}

// keepMountServer starts a mount's server again whenever it dies, until ctx ends.
func (s *supervisor) keepMountServer(ctx context.Context, served *servedMount) {
	var restarted time.Time
	var lastFailure string
	for {
		if s.serverOf(served.Mount).Wait(ctx) != nil || wait.Sleep(ctx, restartSpacing-time.Since(restarted)) != nil {
			return
		}
		if !s.qemu.ID.Alive() || ctx.Err() != nil {
			return
		}
		restarted = time.Now()
		switch err := s.startMountServer(served); {
		case err == nil:
			slog.Warn("the server of " + served.Host + " had ended; it runs again")
			lastFailure = ""
			s.checkMounts.Raise()
		case err.Error() != lastFailure:
			slog.Warn(err.Error())
			lastFailure = err.Error()
		}
	}
}

// startMountServer sends the server its terms only once the run file names it. So none that serves is unknown to the next supervisor.
func (s *supervisor) startMountServer(served *servedMount) error {
	input, terms, err := os.Pipe()
	if err != nil {
		return err
	}
	defer input.Close()
	defer terms.Close()
	id, err := s.spawnMountServer(served, input)
	if err != nil {
		return err
	}
	if err := s.noteServer(served.Mount, &id); err != nil {
		return err
	}
	return json.NewEncoder(terms).Encode(mount.Terms{ID: served.id, Number: served.Number, ReadOnly: served.ReadOnly})
}

func (s *supervisor) spawnMountServer(served *servedMount, input *os.File) (process.ID, error) {
	var none process.ID
	folder, err := mount.OpenFolder(served.Host)
	if err != nil {
		return none, err
	}
	defer folder.Close()
	qemuFile, err := s.qemu.ID.Open()
	if err != nil {
		return none, err
	}
	defer qemuFile.Close()
	if served.socket == nil {
		if served.socket, err = state.ListenSocket(s.socketOf(served.Mount)); err != nil {
			return none, err
		}
	}
	cmd := s.ownCommand(mount.Command)
	cmd.Stdin = input
	cmd.ExtraFiles = mount.Files{Folder: folder, Socket: served.socket, QEMU: qemuFile}.Inherited()
	owner, err := ownerToServeAs(folder)
	if err != nil {
		return none, err
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: owner}
	id, err := startConfined(cmd, "/", network.Attachment{}, func(error) {})
	if err != nil {
		return none, fmt.Errorf("cannot start the server of %s: %w", served.Host, err)
	}
	return id, nil
}

// ownerToServeAs returns nil unless root shares another user's folder. Without capabilities root
// could not write there, and what it made would not belong to that user.
func ownerToServeAs(folder *os.File) (*syscall.Credential, error) {
	info, err := folder.Stat()
	if err != nil {
		return nil, err
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok || os.Geteuid() != 0 || stat.Uid == 0 {
		return nil, nil
	}
	return &syscall.Credential{Uid: stat.Uid, Gid: stat.Gid}, nil
}
