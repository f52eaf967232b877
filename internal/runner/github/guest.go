package github

import (
	"context"
	"strings"
	"sync"
	"time"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/vm/provision"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/wait"
)

// jitVariable is where the runner looks for its one-job secret.
const jitVariable = "ACTIONS_RUNNER_INPUT_JITCONFIG"

// startScript runs run.sh in the folder $2. It leaves its pid, the output and the exit code in files whose names begin with $1.
// So the runner does not depend on the connection, and followScript can take over after that is lost.
const startScript = `
[ -x "$2/run.sh" ] || { echo "the guest has no $2/run.sh; give --copy-runner, or the runner's folder as --runner-dir"; exit 127; }
cd -- "$2" || exit
echo $$ >"$1.pid" || exit
./run.sh </dev/null >"$1.log" 2>&1
code=$?
echo $code >"$1.code"
tail -n 10 "$1.log"
exit $code`

// followScript ends as startScript does, once that has.
const followScript = `
read -r pid 2>/dev/null <"$1.pid" || { echo 'the runner was never started, or the guest has restarted'; exit 1; }
while [ ! -s "$1.code" ] && kill -0 "$pid" 2>/dev/null; do sleep 1; done
read -r code 2>/dev/null <"$1.code" || { echo 'the runner was killed'; code=1; }
tail -n 10 "$1.log"
exit "$code"`

const (
	maxOutput = 16 << 10
	// maxReconnects bounds the attempts in a row to reach a guest again. A connection that has lasted maxDelay ends the row.
	maxReconnects = 5
)

// exit is how run.sh ended.
type exit struct {
	code      int
	output    string // its last lines
	connected bool   // the guest was reached, even if the end was not seen
}

// limitedText keeps the first maxOutput bytes that a guest writes.
type limitedText struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *limitedText) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.text.Write(p[:min(len(p), maxOutput-l.text.Len())])
	return len(p), nil
}

func (l *limitedText) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.TrimSpace(l.text.String())
}

// filesOf is how the names of a runner's files in the guest begin. They are hidden from a job's rm -r /tmp/*.
func filesOf(runner string) string { return "/tmp/." + runner }

func runScript(ctx context.Context, client *guest.Client, command guest.Command) (exit, error) {
	var output limitedText
	command.Stdout = &output
	command.Stderr = &output
	code, err := client.Exec(ctx, command)
	return exit{code: code, output: output.String(), connected: true}, err
}

// startRunner runs run.sh to its end. The secret travels as a variable, which is in no argv on either side.
func startRunner(ctx context.Context, vm *provision.Instance, dir, jitConfig string) (exit, error) {
	command := guest.Command{Env: []string{jitVariable + "=" + jitConfig}}
	command = command.WithScript(startScript, filesOf(vm.Started.Name), strings.TrimPrefix(dir, "~/"))
	return runScript(ctx, vm.Client, spec.WithCommandDefaults(command, vm.Started.DefaultEnv, ""))
}

// followOnce logs in anew, and waits for the end of a runner that was started earlier.
func (p *pool) followOnce(ctx context.Context, in *instance) (result exit, err error) {
	err = p.engine.WithGuest(ctx, in.name, guest.Login{}, func(client *guest.Client) (err error) {
		result, err = runScript(ctx, client, guest.Command{Args: []string{"/bin/sh", "-c", followScript, "sh", filesOf(in.name)}})
		return err
	})
	return result, err
}

// follow waits for the end of a runner that an earlier process has started.
func (p *pool) follow(ctx context.Context, in *instance) (exit, error) {
	result, err := p.followOnce(ctx, in)
	if err != nil {
		return p.followAgain(ctx, in, err)
	}
	return result, nil
}

// followAgain reconnects after the failure lost, for as long as the VM runs, since the job may be going on there.
func (p *pool) followAgain(ctx context.Context, in *instance, lost error) (exit, error) {
	var delays backoff
	for attempts := 0; attempts < maxReconnects && ctx.Err() == nil; attempts++ {
		if alive, _ := p.engine.Adopt(ctx, in.name); !alive || fault.KindOf(lost) == fault.Invalid {
			break
		}
		event.Retryf(ctx, "lost the connection to %s, and will make another: %v", in.name, lost)
		if err := wait.Sleep(ctx, delays.next()); err != nil {
			return exit{}, err
		}
		began := time.Now()
		result, err := p.followOnce(ctx, in)
		if err == nil {
			return result, nil
		}
		lost = err
		if result.connected && time.Since(began) > maxDelay {
			attempts = 0
			delays = backoff{}
		}
	}
	return exit{}, lost
}
