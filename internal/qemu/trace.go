package qemu

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strings"
)

// readEvent is the trace point of a device's read from its drive.
const readEvent = "blk_co_preadv"

// TraceReads has QEMU write a line to the file at path for each read of the guest's. The path must have no space and no %.
// A QEMU that was built without the log backend for traces writes nothing.
func (m *Monitor) TraceReads(ctx context.Context, path string) error {
	// Only the human monitor can name the log of a QEMU that runs.
	complaint, err := call[string](ctx, m, "human-monitor-command", struct {
		Line string `json:"command-line"`
	}{"logfile " + path})
	if err != nil {
		return err
	}
	if complaint != "" {
		return fmt.Errorf("QEMU refused logfile: %s", strings.TrimSpace(complaint))
	}
	return m.setTracing(ctx, true)
}

// StopTracing ends TraceReads.
func (m *Monitor) StopTracing(ctx context.Context) error { return m.setTracing(ctx, false) }

func (m *Monitor) setTracing(ctx context.Context, enable bool) error {
	return do(ctx, m, "trace-event-set-state", struct {
		Name   string `json:"name"`
		Enable bool   `json:"enable"`
	}{readEvent, enable})
}

// TracedRead is one line of TraceReads.
type TracedRead struct {
	Drive          string // an address in QEMU's memory, which tells drives apart and no more
	Offset, Length int64
}

// ParseTrace calls visit for each read in a file of TraceReads, and skips any other line.
func ParseTrace(trace io.Reader, visit func(TracedRead)) error {
	lines := bufio.NewScanner(trace)
	for lines.Scan() {
		_, arguments, _ := strings.Cut(lines.Text(), readEvent+" ")
		var read TracedRead
		var node, flags string
		_, err := fmt.Sscanf(arguments, "blk %s bs %s offset %d bytes %d flags %s", &read.Drive, &node, &read.Offset, &read.Length, &flags)
		if err == nil && read.Offset >= 0 {
			visit(read)
		}
	}
	return lines.Err()
}
