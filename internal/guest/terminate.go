package guest

import (
	"context"
	"errors"
	"strconv"
	"time"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/vocab"
)

const (
	// DefaultGrace is the time that a command gets between SIGTERM and SIGKILL.
	DefaultGrace = 2 * time.Second
	maxGrace     = time.Hour

	graceField vocab.Field = "grace"

	// terminateTimeout bounds the attempt to end a command in a guest that does not answer. The grace comes on top.
	terminateTimeout = 15 * time.Second
)

// terminateScript ends the process groups that follow $1, the grace in seconds. It fails if
// one of them holds another user's processes, as when the command itself has called sudo.
const terminateScript = `
signal() { found=1; for group in $groups; do kill "-$1" "-$group" 2>/dev/null && found=0; done; return $found; }
grace=$1
shift
groups=$*
signal TERM
sleep "$grace" >/dev/null 2>&1 &
timer=$!
while kill -0 $timer 2>/dev/null && signal 0; do sleep 0.1; done
signal KILL
kill $timer 2>/dev/null
for group in $groups; do
	case $(LC_ALL=C; kill -0 "-$group" 2>&1) in *permitted*) exit 1;; esac
done`

// terminate ends the process groups. It runs a script on a second channel, since sshd would signal only as the login user.
func (c *Client) terminate(ctx context.Context, groups []int, sudo bool, grace time.Duration) {
	if len(groups) == 0 || ctx.Value(terminating{}) != nil {
		return
	}
	task := task{script: terminateScript, args: []string{strconv.FormatFloat(grace.Seconds(), 'f', 3, 64)}, sudo: sudo}
	for _, group := range groups {
		task.args = append(task.args, strconv.Itoa(group))
	}
	attempt := func() error {
		ctx, cancel := context.WithTimeout(context.WithValue(ctx, terminating{}, true), terminateTimeout+grace)
		defer cancel()
		return c.runTask(ctx, task)
	}
	err := attempt()
	if isTaskError(err) && !sudo { // some processes belong to another user
		task.sudo = true
		err = attempt()
	}
	// What even root cannot signal is a zombie, so the script's own failure needs no warning.
	if err != nil && !isTaskError(err) && !errors.Is(err, errDropped) {
		event.Warnf(ctx, "the command may still be running in the guest: %v", err)
	}
}

// terminating marks the context of terminate's own task, which is not terminated in turn.
type terminating struct{}
