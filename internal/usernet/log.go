package usernet

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"strconv"
	"time"

	"cocoon-macos/internal/egress"
	"cocoon-macos/internal/logfile"
	"cocoon-macos/internal/size"
)

// Outcome is what became of a flow or a lookup.
type Outcome string

// The outcomes.
const (
	Allowed Outcome = "allowed"
	Refused Outcome = "refused"
	Cut     Outcome = "cut"     // it was open when the rules changed
	Skipped Outcome = "skipped" // stands for entries that came too fast to be logged
)

func outcomeOf(verdict egress.Verdict) Outcome {
	if verdict.Allowed {
		return Allowed
	}
	return Refused
}

// Entry is one line of the network's log, which is stored as JSON.
type Entry struct {
	At       time.Time  `json:"at"`
	Outcome  Outcome    `json:"outcome"`
	Protocol Protocol   `json:"protocol,omitempty"`
	Name     string     `json:"name,omitempty"`
	Addr     netip.Addr `json:"addr,omitzero"`
	Port     uint16     `json:"port,omitempty"`
	Reason   string     `json:"reason"`
	Remedy   string     `json:"remedy,omitempty"` // a rule that would allow it
}

// ParseEntry reads a line of the log.
func ParseEntry(line string) (entry Entry, ok bool) {
	return entry, json.Unmarshal([]byte(line), &entry) == nil
}

// Destination returns where the guest wanted to go, by name where that is known.
func (e Entry) Destination() string {
	name := e.Name
	if !egress.IsName(name) { // the guest chose it
		name = strconv.QuoteToASCII(name)
	}
	withPort := func(host string) string {
		if e.Port == 0 {
			return host
		}
		return net.JoinHostPort(host, strconv.Itoa(int(e.Port)))
	}
	switch {
	case !e.Addr.IsValid():
		return name
	case e.Name == "":
		return withPort(e.Addr.String())
	}
	return fmt.Sprintf("%s (%s)", withPort(name), e.Addr)
}

// Attempt says in words what the guest tried.
func (e Entry) Attempt() string {
	what := map[Protocol]string{TCP: "a connection to ", UDP: "UDP to ", Ping: "a ping to ", DNS: "a lookup of "}
	return what[e.Protocol] + e.Destination()
}

func (e Entry) String() string {
	at := e.At.Format(time.RFC3339)
	if e.Outcome == Skipped {
		return fmt.Sprintf("%s %-7s %s", at, e.Outcome, e.Reason)
	}
	return fmt.Sprintf("%s %-7s %-4s %s: %s", at, e.Outcome, e.Protocol, e.Destination(), e.Reason)
}

// Limits that keep a flood from pushing everything else out of the log.
const (
	repeatInterval    = time.Minute // the same entry is written once in this time
	maxEntriesASecond = 200
	maxRemembered     = 4096
)

// logWriter writes entries. It is not safe for concurrent use.
type logWriter struct {
	out     *json.Encoder
	written map[Entry]time.Time // by the entry without its time
	second  time.Time
	count   int // in that second
}

func newLogWriter(out io.Writer) *logWriter {
	return &logWriter{out: json.NewEncoder(out), written: map[Entry]time.Time{}}
}

// write may fail, as on a full disk. The guest's network goes on without its log.
func (w *logWriter) write(entry Entry) {
	now := time.Now()
	if now.Sub(w.written[entry]) < repeatInterval {
		return
	}
	if now.Sub(w.second) >= time.Second {
		w.second, w.count = now, 0
	}
	w.count++
	switch {
	case w.count > maxEntriesASecond+1:
		return
	case w.count > maxEntriesASecond:
		entry = Entry{Outcome: Skipped, Reason: fmt.Sprintf("the rest of this second, which had over %d entries", maxEntriesASecond)}
	default:
		if len(w.written) >= maxRemembered {
			w.forget()
		}
		w.written[entry] = now
	}
	entry.At = now.UTC()
	_ = w.out.Encode(entry)
}

// forget lets every entry be written again.
func (w *logWriter) forget() { clear(w.written) }

// cappedLog cuts a log as it is written, so that an idle network needs no timer for that.
type cappedLog struct {
	file  *os.File
	uncut int64
}

func (l *cappedLog) Write(line []byte) (int, error) {
	const checkEvery = 64 * size.KiB
	if l.uncut += int64(len(line)); l.uncut > checkEvery {
		l.uncut = 0
		_ = logfile.CutOpen(l.file) // the supervisor cuts it too, and says if that fails
	}
	_, _ = l.file.Write(line)
	return len(line), nil // an encoder would give up for good at the first error
}
