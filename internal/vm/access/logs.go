package access

import (
	"context"
	"fmt"
	"io"
	"time"

	"cocoon-macos/internal/bootwatch"
	"cocoon-macos/internal/logfile"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/supervisor"
	"cocoon-macos/internal/vm/status"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/internal/wait"
)

const logPoll = 100 * time.Millisecond

// Logs writes QEMU's messages, the serial port and the events of a VM's latest start,
// each line labelled. With follow it goes on until the VM stops.
func Logs(ctx context.Context, s *store.Store, name string, follow bool, out io.Writer) error {
	if _, err := status.Inspect(ctx, s, name); err != nil {
		return err
	}
	folder := s.Dir.Machine(name)
	run := s.Run(name)
	logs := []labelledLog{
		{label: "qemu", file: state.QEMULog},
		{label: "serial", file: state.SerialLog},
		{label: "event", file: state.EventLog},
	}
	for i, log := range logs {
		reader, err := logfile.Open(folder.Path(log.file))
		if err != nil {
			return err
		}
		defer reader.Close()
		logs[i].reader = reader
	}
	return readLogs(ctx, run, follow, func(last bool) error {
		for _, log := range logs {
			if err := log.copyLines(out, last); err != nil {
				return err
			}
		}
		return nil
	})
}

// readLogs calls read once, or with follow until the run has ended.
func readLogs(ctx context.Context, run supervisor.Run, follow bool, read func(last bool) error) error {
	for {
		last := !follow || !run.QEMU.Alive() && !run.Supervisor.Alive()
		if err := read(last); err != nil || last {
			return err
		}
		if err := wait.Sleep(ctx, logPoll); err != nil {
			return err
		}
	}
}

type labelledLog struct {
	label  string
	file   state.MachineFile
	reader *logfile.Reader
}

// copyLines writes the whole lines that have been added, and if last is set the rest too.
func (l labelledLog) copyLines(out io.Writer, last bool) error {
	return l.reader.Lines(last, func(line string) error {
		text := bootwatch.PlainText(line)
		if text == "" || qemu.IsNoise(text) {
			return nil
		}
		_, err := fmt.Fprintf(out, "%s: %s\n", l.label, text)
		return err
	})
}
