package job

import (
	"context"
	"encoding/gob"
	"fmt"
	"io"
	"strconv"

	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vm/access"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/internal/vocab"
)

// Follow is the work of a runner: it reads its command from input, runs it in the VM, and writes the outcome.
// When ctx ends, the command gets SIGTERM and is still followed to its end.
func Follow(ctx context.Context, s *store.Store, name string, input io.Reader) error {
	var request runnerRequest
	if err := gob.NewDecoder(input).Decode(&request); err != nil {
		return fmt.Errorf("the runner was given no command: %w", err)
	}
	asCaller := *s
	asCaller.DefaultPassword = request.DefaultPassword
	outcome := runLogged(ctx, &asCaller, name, request)
	return state.WriteRecord(s.Dir, request.Folder.outcomeFile(), outcome)
}

func runLogged(ctx context.Context, s *store.Store, name string, request runnerRequest) *Outcome {
	log, err := CreateLog(request.Folder)
	if err != nil {
		return NotStarted(vocab.Explain(ctx, err))
	}
	defer log.Close()
	uncancelled := context.WithoutCancel(ctx)
	stdout := &pidWriter{output: log.Stream(), onPID: func(pid int) {
		context.AfterFunc(ctx, func() { terminate(uncancelled, s, name, pid) })
	}}
	code, err := access.Exec(uncancelled, s, name, access.ExecOptions{Command: guest.Command{
		Args: printingPID(request.Args), Env: request.Env, Dir: request.Dir, Sudo: request.Sudo,
		Stdout: stdout, Stderr: log.Stream(),
	}})
	switch {
	case err == nil:
		return Exited(int32(code), "")
	case !stdout.started:
		return NotStarted(vocab.Explain(ctx, err))
	}
	return Exited(CodeKilled, vocab.Explain(ctx, err))
}

// terminate signals the command and not its children, as Docker does. It tries sudo too, since the command may run as root.
func terminate(ctx context.Context, s *store.Store, name string, pid int) {
	for _, sudo := range []bool{false, true} {
		kill := guest.Command{Args: []string{"/bin/sh", "-c", "kill -TERM " + strconv.Itoa(pid)}, Sudo: sudo}
		code, err := access.Exec(ctx, s, name, access.ExecOptions{Command: kill})
		if err == nil && code == 0 {
			return
		}
	}
}
