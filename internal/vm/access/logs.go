package access

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"cocoon-macos/internal/bootwatch"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/logfile"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/supervisor"
	"cocoon-macos/internal/vm/status"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/internal/vocab"
	"cocoon-macos/internal/wait"
)

const logPoll = 100 * time.Millisecond

// Logs writes QEMU's messages, the serial port and the events of a VM's latest start,
// each line labelled. With follow it goes on until the VM stops.
func Logs(ctx context.Context, s *store.Store, name string, follow bool, out io.Writer) error {
	return SelectLogs(ctx, s, name, LogOptions{Follow: follow}, out)
}

// LogOptions choose a log, and how much of it to give.
type LogOptions struct {
	Net    bool // what a user-mode guest was allowed and refused, in place of the usual logs
	Follow bool // go on until the VM stops
	Tail   *int // give only so many of the lines that are there already; nil for all
}

const tailField vocab.Field = "tail"

// ParseTail reads a number of lines. It returns nil for "all" or nothing, and as Docker does for a negative number.
func ParseTail(text string) (*int, error) {
	text = strings.TrimSpace(text)
	if text == "" || strings.EqualFold(text, "all") {
		return nil, nil
	}
	lines, err := strconv.Atoi(text)
	if err != nil {
		return nil, fault.Invalid.Errorf("%s must be a number of lines or all, not %.40q", tailField, text)
	}
	if lines < 0 {
		return nil, nil
	}
	return &lines, nil
}

// SelectLogs is Logs with a choice of the log and of its lines.
func SelectLogs(ctx context.Context, s *store.Store, name string, o LogOptions, out io.Writer) error {
	if o.Net {
		return networkLog(ctx, s, name, o, out)
	}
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
	return readLogs(ctx, run, o, out, func(out io.Writer, last bool) error {
		for _, log := range logs {
			if err := log.copyLines(out, last); err != nil {
				return err
			}
		}
		return nil
	})
}

// lineCopier writes the whole lines that have been added to a log, and if last is set the rest too.
type lineCopier func(out io.Writer, last bool) error

// tail returns a lineCopier that writes only the last lines.
func (copyLines lineCopier) tail(count int) lineCopier {
	return func(out io.Writer, last bool) error {
		var text bytes.Buffer // the logs are capped, so they fit
		if err := copyLines(&text, last); err != nil {
			return err
		}
		for range bytes.Count(text.Bytes(), []byte("\n")) - count {
			text.Next(bytes.IndexByte(text.Bytes(), '\n') + 1)
		}
		_, err := text.WriteTo(out)
		return err
	}
}

// readLogs calls copyLines once, or with Follow until the run has ended.
func readLogs(ctx context.Context, run supervisor.Run, o LogOptions, out io.Writer, copyLines lineCopier) error {
	copyNext := copyLines
	if o.Tail != nil {
		copyNext = copyLines.tail(*o.Tail)
	}
	for {
		last := !o.Follow || !run.QEMU.Alive() && !run.Supervisor.Alive()
		if err := copyNext(out, last); err != nil || last {
			return err
		}
		copyNext = copyLines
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

// copyLines is a lineCopier.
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
