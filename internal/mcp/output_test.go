package mcp

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/vocab"
)

func TestOutputKeepsBothEndsInWholeCharacters(t *testing.T) {
	euros := strings.Repeat("€", outputEnd/3)
	full := strings.Repeat("€", 2*outputEnd/3)
	for _, c := range []struct {
		printed, want string
		cut           int64
	}{
		{"", "", 0},
		{"a\xffb", "a\uFFFDb", 0},
		{full, full, 0},
		{strings.Repeat(euros, 5), fmt.Sprintf("%s\n[%d bytes cut]\n%[1]s", euros, 3*len(euros)), int64(3 * len(euros))},
	} {
		for _, chunk := range []int{1, 1000, 1 << 20} {
			var o output
			for part := range slices.Chunk([]byte(c.printed), chunk) {
				_, _ = o.Write(part)
			}
			if got, cut := o.text(); got != c.want || cut != c.cut {
				t.Errorf("%d bytes in chunks of %d give %d, with %d cut", len(c.printed), chunk, len(got), cut)
			}
		}
	}
}

func TestNotesAreBoundedAndSaySo(t *testing.T) {
	var n callEvents
	for i := range maxNotes + 3 {
		n.add(event.Event{Kind: event.Warning, Message: fmt.Sprint(i)})
	}
	lines := strings.Split(n.notesText(), "\n")
	if len(lines) != maxNotes+1 || lines[0] != "warning: 0" || lines[maxNotes] != "[3 more are left out]" {
		t.Errorf("the notes are %q", lines)
	}
}

func TestMessagesAreSpelledAsTheToolsAre(t *testing.T) {
	ctx := vocab.With(t.Context(), words{})
	got := vocab.Sprintf(ctx, "%s; %s; %s; %s; %s",
		vocab.Field("hold"), vocab.Start.On("mac"), vocab.Copy.With("sudo", ""), vocab.Field("allow").Is("example.com"), vocab.Compact)
	const want = "`duration`; vm_start; write_file and `sudo`; the operator's setting allow=example.com; the operator's command `vm compact`"
	if got != want {
		t.Errorf("got %q", got)
	}
}
