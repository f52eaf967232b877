package guest

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"sync"
	"time"

	"cocoon-macos/internal/vocab"
)

var markerPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`<cocoon:([a-z]{1,8}):([0-9]{1,9})>$`)
})

const longestMarker = len("<cocoon:password:123456789>")

// marker is a message from the guest in the startup protocol, which script.go describes.
type marker struct {
	kind   string
	number int
}

// nextMarker reads up to and including the next marker, and gives what it read to skipped.
func nextMarker(from *bufio.Reader, skipped *tailBuffer) (marker, error) {
	for {
		chunk, err := from.ReadSlice('>')
		_, _ = skipped.Write(chunk)
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return marker{}, err
		}
		if found := markerPattern().FindSubmatch(skipped.text[max(0, len(skipped.text)-longestMarker):]); found != nil {
			number, _ := strconv.Atoi(string(found[2])) // the pattern admits only small numbers
			return marker{string(found[1]), number}, nil
		}
	}
}

// startCommand runs the host's side of the startup protocol. When it returns nil, the command runs.
func (s *session) startCommand(shell string, cmd Command, login Login) error {
	endStep := s.beginStep(&shellStep)
	defer func() { endStep() }()
	if err := s.requestExec(shell); err != nil {
		return err
	}
	sudo := login.needsSudo(cmd.Sudo || cmd.Desktop)
	scripts := cmd.scripts(sudo)
	sent := 0
	markers := s.stderr
	if cmd.TTY != nil {
		markers = s.stdout
	} else {
		s.stdoutHasMarker = true
	}
	passwords := login.passwords()
	for {
		var output tailBuffer
		next, err := nextMarker(markers, &output)
		switch {
		case err != nil && s.dropped():
			return errDropped
		case err != nil && cmd.inline:
			return fmt.Errorf("the guest could not start /bin/sh: %s", output.lineOr("its shell ended"))
		case err != nil:
			return fmt.Errorf("the guest could not start %.60q: %s", cmd.Args[0], output.lineOr("its shell ended"))
		case next.kind == markerReady:
			return nil
		case next.kind == markerHello && sent < len(scripts):
			if err := s.addProcessGroup(next.number); err != nil {
				return err
			}
			_, _ = io.WriteString(s.channel, oneLine(scripts[sent])) // the next read reports a failure, with its reason
			sent++
			if sent < len(scripts) {
				endStep()
				endStep = s.beginStep(stepAfter(sent, sudo))
			}
		case next.kind == markerPassword && sudo && sent == 1 && len(passwords) > 0:
			_, _ = io.WriteString(s.channel, passwords[0]+"\n")
			passwords = passwords[1:]
		case next.kind == markerPassword:
			return vocab.Errorf("sudo in the guest refused the password of %q; give the right one with %s", login.User, passwordField)
		}
	}
}

// stepAfter returns what the protocol waits for once some of its scripts, but not all, have been sent.
func stepAfter(sent int, sudo bool) *startupStep {
	if sudo && sent == 1 {
		return &sudoStep
	}
	return &shellStep
}

// dropped reports whether a session whose output has ended was cut off, rather than left by its shell.
func (s *session) dropped() bool {
	select {
	case _, exited := <-s.exit:
		return !exited
	case <-time.After(linger):
		return false
	}
}
