package build

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"
	"unicode"
)

// output is the log of a build: a heading for each step, what its command prints, and what became of it.
type output struct {
	mu      sync.Mutex
	to      io.Writer
	midLine bool
}

// Write takes a command's output.
func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(p) > 0 {
		o.midLine = p[len(p)-1] != '\n'
	}
	return o.to.Write(p)
}

// endLine ends a line that a command has left open.
func (o *output) endLine() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.midLine {
		fmt.Fprintln(o.to)
		o.midLine = false
	}
}

// linef writes a line of our own. A Dockerfile's text in it cannot steer the terminal.
func (o *output) linef(format string, args ...any) {
	fmt.Fprintln(o, strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, fmt.Sprintf(format, args...)))
}

// resultf says what became of the step.
func (o *output) resultf(format string, args ...any) { o.linef(" ---> "+format, args...) }

// heading returns an instruction as one short line. Of a heredoc it has only the start.
func (in instruction) heading() string {
	const width = 160
	text := in.text
	if len(in.heredocs) > 0 {
		text += " (" + firstStatement(in.heredocs[0]) + " ...)"
	}
	return shorten(strings.Join(strings.Fields(text), " "), width)
}

// firstStatement returns the first line that is neither empty nor a comment.
func firstStatement(script string) string {
	for line := range strings.Lines(script) {
		if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "#") {
			return line
		}
	}
	return ""
}

func shorten(text string, length int) string {
	if runes := []rune(text); len(runes) > length {
		return string(runes[:length]) + "..."
	}
	return text
}

// since returns the time that has passed, as exactly as a person cares.
func since(began time.Time) time.Duration {
	elapsed := time.Since(began)
	if elapsed < time.Minute {
		return elapsed.Round(100 * time.Millisecond)
	}
	return elapsed.Round(time.Second)
}
