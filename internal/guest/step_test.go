package guest

import (
	"bufio"
	"context"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"golang.org/x/crypto/ssh"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
)

// agreeableChannel grants every request, and discards what is written to it.
type agreeableChannel struct{ ssh.Channel }

func (agreeableChannel) SendRequest(string, bool, []byte) (bool, error) { return true, nil }
func (agreeableChannel) Write(p []byte) (int, error)                    { return len(p), nil }

func TestAStartupThatHangsIsMentionedAndGivenUp(t *testing.T) {
	for said, program := range map[string]string{
		"":                                    "the guest's shell",
		"<cocoon:hello:7>":                    "sudo in the guest",
		"<cocoon:hello:7><cocoon:password:0>": "sudo in the guest",
	} {
		synctest.Test(t, func(t *testing.T) {
			var notices []string
			silence, end := io.Pipe()
			s := &session{channel: agreeableChannel{}, stderr: bufio.NewReader(io.MultiReader(strings.NewReader(said), silence))}
			s.ctx, s.fail = context.WithCancelCause(event.With(t.Context(), func(e event.Event) { notices = append(notices, e.Message) }))
			go func() { _ = s.startCommand("", Command{Args: []string{"true"}, Sudo: true}, Login{User: "u"}) }()
			<-s.ctx.Done()
			synctest.Wait()
			if err := s.whyGivenUp(); fault.KindOf(err) != fault.Timeout || !strings.HasPrefix(err.Error(), program+" did not answer within") {
				t.Errorf("after %q the error is %v", said, err)
			}
			if !slices.Equal(notices, []string{"waiting for " + program + " to answer"}) {
				t.Errorf("after %q the notices are %q", said, notices)
			}
			s.exit = make(chan int)
			close(s.exit)
			check(t, end.Close())
		})
	}
}
