package guest

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

type recordedAnswers []string

func (r *recordedAnswers) NetworkUp() { *r = append(*r, "network") }
func (r *recordedAnswers) SSHUp()     { *r = append(*r, "ssh") }

func TestAnObserverHearsOfTheNetworkAndThenOfSSH(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		dial := func(context.Context) (net.Conn, error) {
			ours, theirs := net.Pipe()
			if time.Since(began) < time.Second {
				return ours, theirs.Close()
			}
			go func() { _, _ = io.WriteString(theirs, "SSH-2.0-OpenSSH\r\n") }()
			return ours, nil
		}
		var answers recordedAnswers
		conn, err := WaitForBanner(WithObserver(t.Context(), &answers), Target{Dial: dial})
		check(t, err)
		check(t, conn.Close())
		if got := slices.Compact(answers); !slices.Equal(got, recordedAnswers{"network", "ssh"}) {
			t.Errorf("got %q", got)
		}
	})
}

func TestAConnectionThatQEMUGivesUpIsNoAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dial := func(context.Context) (net.Conn, error) {
			ours, theirs := net.Pipe()
			time.AfterFunc(75*time.Second, func() { _ = theirs.Close() })
			return ours, nil
		}
		var answers recordedAnswers
		ctx, cancel := context.WithTimeout(WithObserver(t.Context(), &answers), 10*time.Minute)
		defer cancel()
		_, err := WaitForBanner(ctx, Target{Dial: dial})
		if !errors.Is(err, context.DeadlineExceeded) || err.Error() == errClosedPort.Error() || len(answers) > 0 {
			t.Errorf("got %v, after %d answers", err, len(answers))
		}
	})
}
