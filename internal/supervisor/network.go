package supervisor

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"syscall"
	"time"

	"cocoon-macos/internal/logfile"
	"cocoon-macos/internal/network"
	"cocoon-macos/internal/process"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/usernet"
	"cocoon-macos/internal/wait"
)

const (
	// restartSpacing is the least time between two starts of the network process or of a mount's server, which a guest might crash at will.
	restartSpacing = 500 * time.Millisecond
	// rulesTimeout is how long the network process gets to take new rules.
	rulesTimeout = 5 * time.Second
)

// networkProcess is the process that is a user-mode guest's network.
type networkProcess struct {
	id     process.ID
	exited chan error // takes the result of waiting for it; nil if it was adopted
}

// errLinkClosed says that QEMU no longer takes a network, since it is ending.
var errLinkClosed = errors.New("QEMU's link is closed")

// startNetwork starts the network process, with the rules that are in force. The caller holds s.mu.
func (s *supervisor) startNetwork(ctx context.Context) error {
	rules, err := json.Marshal(s.rules)
	if err != nil {
		return err
	}
	files, err := s.openNetworkFiles(ctx)
	defer Sockets{files.Link, files.Log, files.Names}.Close()
	if err != nil {
		return err
	}
	cmd := s.ownCommand(usernet.Command)
	cmd.Stdin = bytes.NewReader(rules)
	cmd.ExtraFiles = files.Inherited()
	exited := make(chan error, 1)
	id, err := startConfined(cmd, string(s.folder), network.Attachment{}, func(result error) { exited <- result })
	if err != nil {
		return fmt.Errorf("cannot start the VM's network: %w", err)
	}
	s.network = networkProcess{id, exited}
	s.run.Network = id
	return nil
}

// ownCommand prepares a hidden command of the supervisor's own binary, even after an upgrade.
// It needs no right to the folders on that binary's path.
func (s *supervisor) ownCommand(name string) *exec.Cmd {
	cmd := exec.Command("/proc/self/exe", name, "--state-dir", s.plan.StateDir, s.plan.Name)
	cmd.Args[0] = s.plan.Executable
	cmd.Env = process.Environ()
	cmd.Stderr = os.Stderr
	return cmd
}

func (s *supervisor) openNetworkFiles(ctx context.Context) (files usernet.Files, err error) {
	link, err := state.DialSocket(ctx, s.folder.Path(state.LinkSocket))
	if errors.Is(err, syscall.ECONNREFUSED) {
		return files, errLinkClosed
	}
	if err != nil {
		return files, err
	}
	defer link.Close()
	if files.Link, err = link.File(); err != nil {
		return files, err
	}
	// The supervisor keeps this socket, so that a connection made during a restart waits for the new process.
	if s.networkSocket == nil {
		if s.networkSocket, err = state.ListenSocket(s.folder.Path(state.NetworkSocket)); err != nil {
			return files, err
		}
	}
	files.Control = s.networkSocket
	if files.Log, err = logfile.Append(s.folder.Path(state.NetworkLog)); err != nil {
		return files, err
	}
	files.Names, err = os.OpenFile(s.folder.Path(state.ResolvedNames), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	return files, err
}

// keepNetwork starts the network process again whenever it dies, until QEMU or ctx ends.
func (s *supervisor) keepNetwork(ctx context.Context) {
	var restarted time.Time
	for {
		s.mu.Lock()
		current := s.network
		s.mu.Unlock()
		if current.id.Wait(ctx) != nil {
			return
		}
		if current.exited != nil && <-current.exited == nil { // it saw QEMU end
			return
		}
		if wait.Sleep(ctx, restartSpacing-time.Since(restarted)) != nil {
			return
		}
		restarted = time.Now()
		err := s.restartNetwork(ctx)
		if errors.Is(err, errLinkClosed) {
			return
		}
		if err != nil {
			slog.Warn(err.Error())
		}
	}
}

func (s *supervisor) restartNetwork(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.network = networkProcess{}
	if err := s.startNetwork(ctx); err != nil {
		return err
	}
	slog.Warn("the network process died, and the guest lost its connections; it runs again")
	return s.run.Write(s.dir, s.folder)
}

// enforce puts new rules in force. A network process that does not take them is killed, and its successor starts with them.
func (s *supervisor) enforce(ctx context.Context, rules usernet.Rules) error {
	s.mu.Lock()
	s.rules = rules
	current := s.network.id
	s.mu.Unlock()
	if !current.Alive() {
		return nil
	}
	bounded, cancel := context.WithTimeout(ctx, rulesTimeout)
	defer cancel()
	if (usernet.Client{Folder: s.folder}).SetRules(bounded, rules) == nil {
		return nil
	}
	return current.WaitOrKill(ctx, 0)
}
