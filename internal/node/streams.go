//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"time"

	"github.com/virtual-kubelet/virtual-kubelet/node/api"
	"k8s.io/utils/exec"

	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/job"
	"cocoon-macos/internal/vm/access"
)

// streamIdle is how long a silent exec or port-forward lasts. It is the kubelet's.
const streamIdle = 4 * time.Hour

func serveLogs(w *worker, response http.ResponseWriter, request *http.Request) {
	_, v := w.snapshot()
	// The library would wrap these errors in words of its own, and cannot tell --tail 0 from none.
	query := request.URL.Query()
	previous := query.Get("previous") == "true"
	number, err := v.attemptToRead(previous)
	if err != nil {
		http.Error(response, err.Error(), http.StatusBadRequest)
		return
	}
	api.HandleContainerLogs(func(ctx context.Context, _, _, _ string, opts api.ContainerLogOpts) (io.ReadCloser, error) {
		q := job.LogQuery{Since: opts.SinceTime, Timestamps: opts.Timestamps, Growing: func() bool {
			_, now := w.snapshot()
			return opts.Follow && now.Restarts == number && now.running()
		}}
		if query.Get("tailLines") != "" {
			q.Tail = &opts.Tail
		}
		if opts.SinceSeconds > 0 {
			q.Since = time.Now().Add(-duration(new(int64(opts.SinceSeconds))))
		}
		reader, writer := io.Pipe()
		go func() { writer.CloseWithError(job.CopyLog(ctx, writer, w.folder.Attempt(number), q)) }()
		_ = http.NewResponseController(response).Flush() // the caller waits for the header, and the log may be empty for long
		if opts.LimitBytes == 0 {
			return reader, nil
		}
		return struct {
			io.Reader
			io.Closer
		}{io.LimitReader(reader, int64(opts.LimitBytes)), reader}, nil
	})(response, request)
}

// attemptToRead returns the attempt whose log is meant: the latest, or the one that the status shows as the last state.
func (v view) attemptToRead(previous bool) (int32, error) {
	backingOff := v.Outcome != nil && !v.Done && v.waiting.Reason == reasonCrashLoop
	switch {
	case v.VMID != "" && (!previous || backingOff):
		return v.Restarts, nil
	case v.Restarts > 0:
		return v.Restarts - 1, nil
	case previous:
		return 0, errors.New("the container has not been restarted, so it has no previous log")
	case v.Done:
		return 0, errors.New("the pod ended before its VM started, so it has no log; `kubectl describe` says why")
	}
	return 0, fmt.Errorf("the container is waiting to start: %s", v.waiting.Reason)
}

// runningVM names the pod's VM.
func (w *worker) runningVM() (string, error) {
	if _, v := w.snapshot(); v.running() {
		return v.VM, nil
	}
	return "", errors.New("the pod has no running VM")
}

// explained spells an error for the pod's author, to whom the library sends its text. An exit code passes as it is.
func (w *worker) explained(err error) error {
	if err == nil || errors.As(err, new(exec.CodeExitError)) {
		return err
	}
	return errors.New(w.explain(err))
}

func serveExec(w *worker, response http.ResponseWriter, request *http.Request) {
	api.HandleContainerExec(func(ctx context.Context, _, _, _ string, args []string, streams api.AttachIO) error {
		return w.explained(w.exec(w.podContext(ctx), args, streams))
	}, api.WithExecStreamIdleTimeout(streamIdle))(response, request)
}

// exec runs a command with the container's environment, folder and user.
func (w *worker) exec(ctx context.Context, args []string, streams api.AttachIO) error {
	name, err := w.runningVM()
	if err != nil {
		return err
	}
	cmd, _, err := w.command(ctx)
	if err != nil {
		return err
	}
	cmd.Args = args
	cmd.Stdin = streams.Stdin()
	cmd.Stdout = streams.Stdout()
	cmd.Stderr = streams.Stderr()
	if streams.TTY() {
		sizes := make(chan guest.Size)
		cmd.TTY = &guest.TTY{Resize: sizes}
		go relaySizes(ctx, streams.Resize(), sizes)
	}
	code, err := w.engine.Exec(ctx, name, access.ExecOptions{Command: cmd})
	if err == nil && code != 0 {
		return exec.CodeExitError{Err: fmt.Errorf("exit code %d", code), Code: code}
	}
	return err
}

func relaySizes(ctx context.Context, from <-chan api.TermSize, to chan<- guest.Size) {
	for {
		var size api.TermSize
		select {
		case size = <-from:
		case <-ctx.Done():
		}
		if size == (api.TermSize{}) { // the library sends these without end once the caller has no more
			return
		}
		select {
		case to <- guest.Size{Columns: size.Width, Rows: size.Height}:
		case <-ctx.Done():
		}
	}
}

func servePortForward(w *worker, response http.ResponseWriter, request *http.Request) {
	// The library's context for a stream never ends, and the request's does.
	api.HandlePortForward(func(_ context.Context, _, _ string, port int32, stream io.ReadWriteCloser) error {
		return w.explained(w.forward(w.podContext(request.Context()), port, stream))
	}, api.WithPortForwardStreamIdleTimeout(streamIdle))(response, request)
}

// forward joins a stream to a port of the guest until the guest closes its side.
func (w *worker) forward(ctx context.Context, port int32, stream io.ReadWriter) error {
	if port < 1 || port > math.MaxUint16 {
		return fmt.Errorf("%d is not a port", port)
	}
	name, err := w.runningVM()
	if err != nil {
		return err
	}
	ctx, release, err := w.engine.UntilEnded(ctx, name)
	if err != nil {
		return err
	}
	defer release()
	conn, err := w.engine.DialPort(ctx, name, uint16(port))
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	go func() {
		_, err := io.Copy(conn, stream)
		if err != nil || closeWrite(conn) != nil {
			_ = conn.Close()
		}
	}()
	// An error here ends one connection. Reporting it would make kubectl drop all the others.
	_, _ = io.Copy(stream, conn)
	return nil
}

// closeWrite tells the guest that no more is coming, and leaves the other direction open.
func closeWrite(conn net.Conn) error {
	half, ok := conn.(interface{ CloseWrite() error })
	if !ok {
		return errors.ErrUnsupported
	}
	return half.CloseWrite()
}
