package supervisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"cocoon-macos/internal/logfile"
	"cocoon-macos/internal/network"
	"cocoon-macos/internal/process"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/state"
)

// Child is a QEMU to start.
type Child struct {
	Args          []string
	Dir           string        // what the relative paths in Args start from
	Folder        state.Machine // for its sockets and log
	VNCPassword   string
	SMCKey        string
	Net           network.Attachment
	UserNetwork   bool // QEMU listens for the network process. A server of the first release asks for slirp instead.
	DieWithParent bool `json:"Tied"` // it dies with this process
}

// QEMU is a QEMU with its event socket connected.
type QEMU struct {
	ID      process.ID
	Monitor *qemu.Monitor
	cmd     *exec.Cmd     // nil if it was adopted
	exited  chan struct{} // closed once cmd has been waited for
}

// Start runs QEMU without privileges and waits until it answers. A failure is
// reported with QEMU's last error message.
func (c Child) Start(ctx context.Context) (*QEMU, error) {
	q, err := c.spawn()
	if err != nil {
		return nil, err
	}
	q.Monitor, err = qemu.Dial(ctx, c.Folder.Path(state.EventSocket))
	if err == nil {
		return q, nil
	}
	q.Kill()
	if message := qemu.LastError(c.Folder.Path(state.QEMULog)); message != "" && ctx.Err() == nil {
		err = errors.New(message)
	}
	return nil, fmt.Errorf("QEMU did not start: %w", err)
}

// Kill ends a QEMU that Start returned.
func (q *QEMU) Kill() {
	_ = q.cmd.Process.Kill()
	<-q.exited
	if q.Monitor != nil {
		_ = q.Monitor.Close()
	}
}

func (c Child) spawn() (*QEMU, error) {
	path, err := process.QEMU.Find()
	if err != nil {
		return nil, err
	}
	log, err := logfile.Append(c.Folder.Path(state.QEMULog))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	files, err := c.files()
	defer Sockets(files).Close()
	if err != nil {
		return nil, err
	}
	q := &QEMU{cmd: exec.Command(path, c.Args...), exited: make(chan struct{})}
	q.cmd.Env = process.Environ()
	q.cmd.Stdout = log
	q.cmd.Stderr = log
	q.cmd.ExtraFiles = files
	if c.DieWithParent {
		process.DieWithParent(q.cmd)
	}
	q.ID, err = startConfined(q.cmd, c.Dir, c.Net, func(error) { close(q.exited) })
	if err != nil {
		return nil, fmt.Errorf("cannot run QEMU: %w", err)
	}
	return q, nil
}

// startConfined starts cmd in dir and in the VM's namespace, with no capabilities. It calls exited with the result of waiting for it.
func startConfined(cmd *exec.Cmd, dir string, net network.Attachment, exited func(error)) (id process.ID, err error) {
	started := make(chan error)
	onDisposableThread(func() {
		changesUser := cmd.SysProcAttr != nil && cmd.SysProcAttr.Credential != nil
		err := confineThread(dir, net, changesUser)
		if err == nil {
			err = cmd.Start()
		}
		if err != nil {
			started <- err
			return
		}
		id, _ = process.Identify(cmd.Process.Pid) // it is there until waited for
		started <- nil
		exited(cmd.Wait())
	})
	err = <-started
	return id, err
}

// files returns QEMU's descriptors from 3 up, with nil where it needs none.
func (c Child) files() ([]*os.File, error) {
	files := make([]*os.File, qemu.LinkFD-2)
	var err error
	open := func(fd int, wanted bool, openFile func() (*os.File, error)) {
		if wanted && err == nil {
			files[fd-3], err = openFile()
		}
	}
	open(qemu.EventSocketFD, true, func() (*os.File, error) { return state.ListenSocket(c.Folder.Path(state.EventSocket)) })
	open(qemu.CommandSocketFD, true, func() (*os.File, error) { return state.ListenSocket(c.Folder.Path(state.CommandSocket)) })
	open(qemu.VNCPasswordFD, c.VNCPassword != "", func() (*os.File, error) { return secretFile(c.VNCPassword) })
	open(qemu.SMCConfigFD, c.SMCKey != "", func() (*os.File, error) { return secretFile(qemu.SMCConfig(c.SMCKey)) })
	open(qemu.LinkFD, c.Net.Tap != "", c.Net.Open)
	open(qemu.LinkFD, c.UserNetwork, func() (*os.File, error) { return state.ListenSocket(c.Folder.Path(state.LinkSocket)) })
	return files, err
}
