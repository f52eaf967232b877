//go:build linux

package node

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"cocoon-macos/internal/process"
	"cocoon-macos/internal/state"
)

const recordVersion = 1

// podFolder holds a pod's record, and the logs and outcomes of its last two attempts.
type podFolder string

func (f podFolder) recordFile() string { return filepath.Join(string(f), "pod.json") }

func (f podFolder) attempt(number int32) attemptFolder {
	return attemptFolder(filepath.Join(string(f), fmt.Sprint(number)))
}

// attemptFolder holds the log of one attempt, and the outcome that its runner leaves.
type attemptFolder string

func (f attemptFolder) outcomeFile() string { return filepath.Join(string(f), "outcome.json") }

// record is what the node must know of a pod after a restart of its own. It holds no secret.
type record struct {
	Version  int       `json:"version"`
	Accepted time.Time `json:"accepted"`
	Restarts int32     `json:"restarts"`
	Crashes  int       `json:"crashes"` // short attempts in a row, which lengthen the back-off
	attempt
	Previous *outcome `json:"previous,omitempty"`
	// Done is set when no attempt will follow; Failure when that is not the container's doing.
	Done    bool    `json:"done,omitempty"`
	Failure *excuse `json:"failure,omitempty"`
}

// attempt is one run of a pod's container, in a VM of its own.
type attempt struct {
	VM      string     `json:"vm,omitempty"`
	VMID    string     `json:"vmid,omitempty"`
	ImageID string     `json:"image_id,omitempty"`
	Started time.Time  `json:"started,omitzero"`
	Booted  bool       `json:"booted,omitempty"` // SSH has answered, and the command has been handed over
	IP      string     `json:"ip,omitempty"`
	Runner  process.ID `json:"runner,omitzero"`
	Outcome *outcome   `json:"outcome,omitempty"`
}

// excuse is a reason in the form that Kubernetes shows: a word and a sentence.
type excuse struct {
	Reason  string `json:"reason"`
	Message string `json:"message,omitempty"`
}

// outcome is how an attempt ended.
type outcome struct {
	Version int   `json:"version"`
	Code    int32 `json:"code"`
	excuse
	Started  time.Time `json:"started,omitzero"`
	Finished time.Time `json:"finished"`
}

// The exit codes that a kubelet gives to a container that has none of its own.
const (
	codeNeverRan = 128
	codeKilled   = 137
)

func ended(code int32, reason, message string) *outcome {
	return &outcome{Version: recordVersion, Code: code, excuse: excuse{reason, message}, Finished: time.Now().UTC()}
}

func exited(code int32, message string) *outcome {
	if code == 0 {
		return ended(code, "Completed", message)
	}
	return ended(code, "Error", message)
}

func lost(message string) *outcome { return ended(codeKilled, "ContainerStatusUnknown", message) }

// readRecord returns the zero record for a pod that has none yet.
func (f podFolder) readRecord() (record, error) {
	r, err := state.ReadRecord[record](f.recordFile(), recordVersion)
	if errors.Is(err, fs.ErrNotExist) {
		return record{}, nil
	}
	return r, err
}
