package mcp

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// outputEnd is how much is kept of the start of a command's stream, and again of its end.
const outputEnd = 8 << 10

// output keeps the start and the end of a stream of any length.
type output struct {
	head, tail []byte
	total      int64
}

func (o *output) Write(p []byte) (int, error) {
	o.total += int64(len(p))
	forHead := min(len(p), outputEnd-len(o.head))
	o.head = append(o.head, p[:forHead]...)
	o.tail = append(o.tail, last(p[forHead:], outputEnd)...)
	o.tail = last(o.tail, outputEnd)
	return len(p), nil
}

func last(p []byte, count int) []byte { return p[max(0, len(p)-count):] }

// text returns what is kept, with a mark at the gap, and the number of bytes left out there.
func (o *output) text() (text string, cut int64) {
	if o.total <= 2*outputEnd {
		return validText(string(o.head) + string(o.tail)), 0
	}
	head := withoutPartialEnd(o.head)
	tail := withoutPartialStart(o.tail)
	cut = o.total - int64(len(head)+len(tail))
	return validText(fmt.Sprintf("%s\n[%d bytes cut]\n%s", head, cut, tail)), cut
}

func validText(text string) string { return strings.ToValidUTF8(text, string(utf8.RuneError)) }

// withoutPartialEnd drops the first bytes of a character that was cut in two.
func withoutPartialEnd(p []byte) []byte {
	for i := len(p) - 1; i >= max(0, len(p)-utf8.UTFMax); i-- {
		if !utf8.RuneStart(p[i]) {
			continue
		}
		if utf8.FullRune(p[i:]) {
			return p
		}
		return p[:i]
	}
	return p
}

// withoutPartialStart drops the last bytes of a character that was cut in two.
func withoutPartialStart(p []byte) []byte {
	for i := range min(len(p), utf8.UTFMax) {
		if utf8.RuneStart(p[i]) {
			return p[i:]
		}
	}
	return p
}
