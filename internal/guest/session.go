package guest

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"
)

// errDropped marks a command that ended without an exit code.
var errDropped = errors.New("the connection to the guest was lost; check that the VM still runs")

// linger is how long output may stay open and idle after the command has exited.
// Only a process that the command left in the background keeps it open then.
const linger = 2 * time.Second

// session is the SSH channel of one command.
type session struct {
	ctx             context.Context // ends when the command is given up
	fail            context.CancelCauseFunc
	channel         ssh.Channel
	stdout, stderr  *bufio.Reader
	stdoutHasMarker bool     // the command's output starts after a marker
	exit            chan int // closed without a value if the channel ends first

	step atomic.Pointer[startupStep] // what the startup protocol waits for, or nil

	writes atomic.Int64 // how many writes of output have begun
	active atomic.Int32 // how many have not returned

	mu     sync.Mutex
	groups []int // the guest's process groups that may contain the command
}

func (s *session) open(conn ssh.Conn) error {
	channel, requests, err := conn.OpenChannel("session", nil)
	if refusal, ok := errors.AsType[*ssh.OpenChannelError](err); ok {
		return fmt.Errorf("the guest refused an SSH session: %s", refusal.Message)
	}
	if err != nil {
		return errDropped
	}
	s.channel = channel
	s.exit = make(chan int, 1)
	s.stdout = bufio.NewReader(channel)
	s.stderr = bufio.NewReader(channel.Stderr())
	go s.watchExit(requests)
	return nil
}

func (s *session) watchExit(requests <-chan *ssh.Request) {
	defer close(s.exit)
	for request := range requests {
		if code, ok := exitCode(request); ok && len(s.exit) == 0 {
			s.exit <- code
		}
		_ = request.Reply(false, nil)
	}
}

// exitCode reads a process's end as a shell would: 128 plus the number of a fatal signal.
func exitCode(request *ssh.Request) (int, bool) {
	var status struct{ Code uint32 }
	var signal struct {
		Name string
		Rest []byte `ssh:"rest"`
	}
	switch {
	case request.Type == "exit-status" && ssh.Unmarshal(request.Payload, &status) == nil:
		return int(min(status.Code, 255)), true
	case request.Type == "exit-signal" && ssh.Unmarshal(request.Payload, &signal) == nil:
		onMacOS := map[string]int{
			"HUP": 1, "INT": 2, "QUIT": 3, "ILL": 4, "ABRT": 6, "FPE": 8, "KILL": 9,
			"SEGV": 11, "PIPE": 13, "ALRM": 14, "TERM": 15, "USR1": 30, "USR2": 31,
		}
		return 128 + cmp.Or(onMacOS[signal.Name], 127), true // sshd names no other signal
	}
	return 0, false
}

func (s *session) sendRequest(kind string, payload []byte) error {
	granted, err := s.channel.SendRequest(kind, true, payload)
	if err != nil {
		return errDropped
	}
	if !granted {
		return fmt.Errorf("the guest's sshd refused the %s request; check its sshd_config", kind)
	}
	return nil
}

// requestExec has the account's shell run a line.
func (s *session) requestExec(line string) error {
	return s.sendRequest("exec", ssh.Marshal(struct{ Line string }{line}))
}

// addProcessGroup records a process group before anything is started in it, so that it can be terminated.
// It fails if the command has been cancelled.
func (s *session) addProcessGroup(group int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if group > 1 { // to kill(2), 0 and 1 would mean far more than one group
		s.groups = append(s.groups, group)
	}
	return context.Cause(s.ctx)
}

func (s *session) processGroups() []int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.groups)
}

// stream copies the command's input and output until it exits.
func (s *session) stream(cmd Command) (int, error) {
	go s.copyInput(cmd.Stdin)
	var copiers sync.WaitGroup
	copiers.Go(func() {
		if s.stdoutHasMarker {
			_, _ = nextMarker(s.stdout, &tailBuffer{}) // at the end of output, the copy below ends too
		}
		s.copyOutput(s.stdout, cmd.Stdout)
	})
	copiers.Go(func() { s.copyOutput(s.stderr, cmd.Stderr) })
	drained := make(chan struct{})
	go func() {
		copiers.Wait()
		close(drained)
	}()

	code, exited := <-s.exit
	for !s.awaitEndOfOutput(drained) {
		// Output is still arriving.
	}
	_ = s.channel.Close()
	<-drained
	if !exited {
		return 0, errDropped
	}
	return code, nil
}

// awaitEndOfOutput waits for up to linger, and reports whether all of the exited command's output has arrived.
func (s *session) awaitEndOfOutput(drained <-chan struct{}) bool {
	before := s.writes.Load()
	idle := s.active.Load() == 0
	select {
	case <-drained:
		return true
	case <-time.After(linger):
	}
	// A stalled guest is silent too. sshd reads the command's pipes between two
	// keepalive replies, so any output that is still pending arrives before the second.
	for range 2 {
		_, _ = s.channel.SendRequest(keepAliveRequest, true, nil)
	}
	return idle && s.writes.Load() == before
}

const streamBuffer = 128 << 10

func (s *session) copyInput(from io.Reader) {
	buffer := make([]byte, streamBuffer)
	for from != nil {
		n, err := from.Read(buffer)
		if _, writeErr := s.channel.Write(buffer[:n]); writeErr != nil {
			return // the command has ended without reading it all
		}
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			s.fail(err) // to send an end of file would pass off half of the input as the whole
			return
		}
	}
	_ = s.channel.CloseWrite()
}

// copyOutput reads to the end even when it cannot write, since both streams share one SSH flow-control window.
func (s *session) copyOutput(from io.Reader, to io.Writer) {
	buffer := make([]byte, streamBuffer)
	for {
		n, err := from.Read(buffer)
		if n > 0 && to != nil {
			s.active.Add(1)
			s.writes.Add(1)
			if _, err := to.Write(buffer[:n]); err != nil {
				s.fail(err)
				to = nil
			}
			s.active.Add(-1)
		}
		if err != nil {
			return
		}
	}
}
