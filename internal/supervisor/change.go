package supervisor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"time"

	"cocoon-macos/internal/mount"
	"cocoon-macos/internal/process"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/usernet"
)

// LiveSettings are the settings of a user-mode network that can change while QEMU runs.
type LiveSettings struct {
	Ports  Ports
	Rules  usernet.Rules
	Mounts []mount.Mount
	VMID   string
}

// ReadSettings returns what the VM's record asks of one QEMU.
type ReadSettings func(qemu process.ID) (LiveSettings, error)

// changeTimeout bounds each of the supervisor's two answers to Change.
const changeTimeout = 20 * time.Second

// Change has a running VM's supervisor follow a change of the record. The caller holds the VM's lock.
//
// The supervisor first opens the ports, so that one which is taken fails the change. Then save writes the record.
// When the connection ends, the supervisor reads the record and makes all as that says. So it
// undoes the change, or finishes it, also if this process is killed.
func Change(ctx context.Context, folder state.Machine, ports Ports, save func() error) error {
	conn, err := state.DialSocket(ctx, folder.Path(state.SupervisorSocket))
	if err != nil {
		return fmt.Errorf("cannot reach the VM's supervisor: %w", err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	answers := json.NewDecoder(conn)
	awaitAnswer := func() error {
		_ = conn.SetDeadline(time.Now().Add(changeTimeout))
		var answer report
		if err := answers.Decode(&answer); err != nil {
			return fmt.Errorf("the VM's supervisor does not answer: %w", cmp.Or(context.Cause(ctx), err))
		}
		return answer.failure()
	}
	if err := json.NewEncoder(conn).Encode(ports); err != nil {
		return err
	}
	err = awaitAnswer()
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	if err == nil {
		err = save()
	}
	_ = conn.CloseWrite()
	followErr := awaitAnswer()
	return cmp.Or(err, followErr)
}

// listenForChanges serves Change, for one caller at a time, until ctx ends.
func (s *supervisor) listenForChanges(ctx context.Context) error {
	socket, err := state.ListenSocket(s.folder.Path(state.SupervisorSocket))
	if err != nil {
		return err
	}
	defer socket.Close()
	listener, err := net.FileListener(socket)
	if err != nil {
		return err
	}
	s.tasks.Go(func() { acceptAll(ctx, listener, 1, func(caller net.Conn) { s.serveChange(ctx, caller) }) })
	return nil
}

func (s *supervisor) serveChange(ctx context.Context, caller net.Conn) {
	answers := json.NewEncoder(caller)
	var ports Ports
	if json.NewDecoder(caller).Decode(&ports) != nil {
		return
	}
	_ = answers.Encode(reportOf(s.publish(ctx, ports)))
	_, _ = io.Copy(io.Discard, caller)
	if ctx.Err() != nil {
		return
	}
	err := s.followRecord(ctx)
	if err != nil {
		slog.Warn("cannot bring the network in line with the VM's settings: " + err.Error())
	}
	_ = answers.Encode(reportOf(err))
}

// followRecord makes the rules, the ports and the mounts those that the record asks for.
func (s *supervisor) followRecord(ctx context.Context) error {
	settings, err := s.readSettings(s.qemu.ID)
	if err != nil {
		return err
	}
	if err := s.enforce(ctx, settings.Rules); err != nil {
		return err
	}
	defer s.checkMounts.Raise()
	mountErr := s.serveMounts(ctx, settings)
	return errors.Join(s.publish(ctx, settings.Ports), mountErr)
}
