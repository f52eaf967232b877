package qemu

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"cocoon-macos/internal/state"
	"cocoon-macos/internal/wait"
)

// ErrClosed means that the connection to QEMU ended, as it does when QEMU exits.
var ErrClosed = errors.New("QEMU has closed its monitor")

// Monitor is a QMP connection. A socket serves one at a time, so close it soon.
// Its methods may be called from several goroutines.
type Monitor struct {
	path    string
	conn    *net.UnixConn
	events  chan Event
	greeted chan struct{} // closed once QMP's greeting has arrived
	closed  chan struct{}
	busy    atomic.Bool // QEMU has been given one of the slowCommands

	mu      sync.Mutex
	waiting map[string]chan<- message
}

// EventName is one of the events that a Monitor passes on.
type EventName string

// The events.
const (
	EventShutdown EventName = "SHUTDOWN"
	EventReset    EventName = "RESET"
	EventStop     EventName = "STOP"
	EventResume   EventName = "RESUME"
	EventSaved    EventName = "MIGRATION" // a Save has completed
)

// Event is something that happened to the guest.
type Event struct {
	Name   EventName
	Reason string // of a shutdown or reset, such as "guest-reset"
}

type message struct {
	Greeting *none           `json:"QMP"`
	ID       string          `json:"id"`
	Return   json.RawMessage `json:"return"`
	Error    *struct {
		Desc string `json:"desc"`
	} `json:"error"`
	Event EventName `json:"event"`
	Data  struct {
		Reason string `json:"reason"`
		Status string `json:"status"`
	} `json:"data"`
}

func (m message) isReportedEvent() bool {
	return slices.Contains([]EventName{EventShutdown, EventReset, EventStop, EventResume}, m.Event) ||
		m.Event == EventSaved && m.Data.Status == "completed"
}

type none struct{}

// Dial connects to a QMP socket in a VM's folder, waiting while it serves someone else.
func Dial(ctx context.Context, path string) (*Monitor, error) {
	m := &Monitor{
		path: path, events: make(chan Event, 256), waiting: map[string]chan<- message{},
		greeted: make(chan struct{}), closed: make(chan struct{}),
	}
	err := m.connect(ctx)
	if err == nil {
		err = do(ctx, m, "qmp_capabilities", none{})
	}
	if err != nil {
		if m.conn != nil {
			_ = m.conn.Close()
		}
		return nil, err
	}
	return m, nil
}

// connect returns once QEMU has sent its greeting.
func (m *Monitor) connect(ctx context.Context) (err error) {
	ctx, stop := m.watch(wait.Impatient(ctx), "") // a start waits for its supervisor to connect
	defer stop()
	if m.conn, err = state.DialSocket(ctx, m.path); err != nil {
		return fmt.Errorf("cannot reach QEMU's monitor: %w", err)
	}
	go m.read()
	select {
	case <-m.greeted:
		return nil
	case <-m.closed:
		return ErrClosed
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Close frees the socket for the next client.
func (m *Monitor) Close() error { return m.conn.Close() }

// Events delivers events until the connection ends. Unread ones are dropped past 256.
func (m *Monitor) Events() <-chan Event { return m.events }

func (m *Monitor) read() {
	defer close(m.events)
	defer close(m.closed)
	markGreeted := sync.OnceFunc(func() { close(m.greeted) })
	decoder := json.NewDecoder(m.conn)
	for {
		var msg message
		if err := decoder.Decode(&msg); err != nil {
			return
		}
		if msg.isReportedEvent() {
			select {
			case m.events <- Event{msg.Event, msg.Data.Reason}:
			default:
			}
		}
		if msg.Greeting != nil {
			markGreeted()
		}
		m.mu.Lock()
		if reply, ok := m.waiting[msg.ID]; ok {
			delete(m.waiting, msg.ID)
			reply <- msg
		}
		m.mu.Unlock()
	}
}

// send writes a command, with a descriptor if file is not nil. Its id is random,
// because a reply that was meant for the socket's last client can reach this one.
func send[Args any](m *Monitor, command string, args Args, file *os.File) (<-chan message, error) {
	id := state.RandomID()
	line, err := json.Marshal(struct {
		Execute   string `json:"execute"`
		Arguments Args   `json:"arguments"`
		ID        string `json:"id"`
	}{command, args, id})
	if err != nil {
		return nil, err
	}
	var rights []byte
	if file != nil {
		rights = syscall.UnixRights(int(file.Fd()))
	}
	reply := make(chan message, 1)
	m.mu.Lock()
	m.waiting[id] = reply
	m.mu.Unlock()
	if _, _, err := m.conn.WriteMsgUnix(line, rights, nil); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrClosed, err)
	}
	return reply, nil
}

func callWithFile[Result, Args any](ctx context.Context, m *Monitor, command string, args Args, file *os.File) (Result, error) {
	var result Result
	reply, err := send(m, command, args, file)
	if err != nil {
		return result, err
	}
	ctx, stop := m.watch(ctx, command)
	defer stop()
	select {
	case <-ctx.Done():
		return result, context.Cause(ctx)
	case <-m.closed:
		return result, ErrClosed
	case msg := <-reply:
		if msg.Error != nil {
			return result, fmt.Errorf("QEMU refused %s: %s", command, msg.Error.Desc)
		}
		return result, json.Unmarshal(msg.Return, &result)
	}
}

func call[Result, Args any](ctx context.Context, m *Monitor, command string, args Args) (Result, error) {
	return callWithFile[Result](ctx, m, command, args, nil)
}

func do[Args any](ctx context.Context, m *Monitor, command string, args Args) error {
	_, err := call[none](ctx, m, command, args)
	return err
}

// passFile hands QEMU a descriptor and returns the name by which commands refer to it.
func (m *Monitor) passFile(ctx context.Context, file *os.File) (string, error) {
	name := "fd" + state.RandomID()
	_, err := callWithFile[none](ctx, m, "getfd", struct {
		Name string `json:"fdname"`
	}{name}, file)
	return name, err
}
