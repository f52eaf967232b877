//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"cocoon-macos/internal/job"
	"cocoon-macos/internal/podstate"
	"cocoon-macos/internal/wait"
)

const (
	// firstBackOff is the pause before a second restart. The first is at once.
	firstBackOff = 10 * time.Second
	// longRun is how long an attempt must last for earlier crashes to be forgotten.
	longRun = 10 * time.Minute
)

// Why a pod is ended from outside.
var (
	errDeleted  = errors.New("the pod was deleted")
	errDeadline = errors.New("the pod was active for longer than its activeDeadlineSeconds")
	errEnded    = errors.New("the cluster marked the pod as ended")
)

// view is all that the node knows of a pod.
type view struct {
	podstate.Record
	ready   bool
	waiting podstate.Cause // why no VM runs
}

// worker runs one pod, from its binding until it has left the API server.
type worker struct {
	*node
	uid       types.UID
	folder    podstate.Pod
	sources   *sources
	recordErr error // why the record could not be read

	// A pod ends in three steps, and each context ends those above it. All end when the node stops.
	active     context.Context // ends when the pod is asked to end
	grace      context.Context // ends when its grace period has run out
	exists     context.Context // ends when it has left the API server
	deactivate context.CancelCauseFunc
	endGrace   context.CancelFunc
	markGone   context.CancelFunc

	changed wait.Signal // the status may need writing
	edited  wait.Signal // the spec has changed

	mu   sync.Mutex
	pod  *corev1.Pod // shared with the informer, so never changed
	view view
}

func newWorker(ctx context.Context, n *node, pod *corev1.Pod) *worker {
	w := &worker{node: n, uid: pod.UID, folder: n.store.Pod(string(pod.UID)), changed: wait.NewSignal(), edited: wait.NewSignal()}
	w.sources = &sources{read: func(ctx context.Context, from source) (map[string]string, error) {
		return from.read(ctx, n.api.core, pod.Namespace)
	}}
	w.exists, w.markGone = context.WithCancel(w.podContext(ctx))
	w.grace, w.endGrace = context.WithCancel(w.exists)
	w.active, w.deactivate = context.WithCancelCause(w.grace)
	w.view.Record, w.recordErr = w.folder.Read()
	if w.view.Accepted.IsZero() {
		w.view.Accepted = time.Now().UTC()
	}
	// A guest that was ready stays so until a probe fails, so that a restart of the node takes no pod out of its Service.
	w.view.ready = w.view.Booted && isReady(pod)
	w.view.waiting = podstate.Cause{Reason: reasonCreating}
	w.observe(pod)
	return w
}

// observe takes in the pod as the API server has it now.
func (w *worker) observe(pod *corev1.Pod) {
	w.mu.Lock()
	defer w.mu.Unlock()
	before := valueOf(w.pod)
	if pod == w.pod {
		return
	}
	w.pod = pod
	w.changed.Raise()
	if before.UID != "" && pod.Generation != before.Generation {
		w.edited.Raise()
	}
	if seconds := pod.Spec.ActiveDeadlineSeconds; seconds != nil && *seconds != valueOf(before.Spec.ActiveDeadlineSeconds) {
		w.after(time.Until(w.view.Accepted.Add(duration(seconds))), func() { w.end(errDeadline, pod.Spec.TerminationGracePeriodSeconds) })
	}
	seconds := pod.DeletionGracePeriodSeconds
	switch {
	case hasEnded(pod):
		w.end(errEnded, nil)
	case pod.DeletionTimestamp != nil && (before.DeletionTimestamp == nil || valueOf(seconds) != valueOf(before.DeletionGracePeriodSeconds)):
		w.end(errDeleted, seconds)
	}
}

// end asks the pod to end. The grace period runs by this host's clock, as on a kubelet.
func (w *worker) end(cause error, graceSeconds *int64) {
	w.deactivate(cause)
	w.after(duration(graceSeconds), w.endGrace)
}

func (w *worker) after(d time.Duration, do func()) {
	timer := time.AfterFunc(d, do)
	context.AfterFunc(w.grace, func() { timer.Stop() })
}

func duration(seconds *int64) time.Duration {
	const century = 100 * 365 * 24 * 3600 // more could overflow
	return time.Duration(min(valueOf(seconds), century)) * time.Second
}

func (w *worker) snapshot() (*corev1.Pod, view) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.pod, w.view
}

// updateView changes the view in memory only, and has the status written.
func (w *worker) updateView(change func(*view)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(&w.view)
	w.changed.Raise()
}

func (w *worker) setWaiting(reason, message string) {
	w.updateView(func(v *view) { v.waiting = podstate.Cause{Reason: reason, Message: message} })
}

// commitRecord changes the record, on disk first, and changes nothing if that fails. Only the goroutine of run calls it.
func (w *worker) commitRecord(change func(*podstate.Record)) error {
	_, v := w.snapshot()
	change(&v.Record)
	if err := w.folder.Write(v.Record); err != nil {
		return err
	}
	w.updateView(func(current *view) { current.Record = v.Record })
	return nil
}

// saveRecord is commitRecord for a change that holds even if it cannot be written: on a full disk a pod must still be able to end.
func (w *worker) saveRecord(change func(*podstate.Record)) {
	if err := w.commitRecord(change); err != nil {
		w.logProblem("cannot save the pod's record", err)
		w.updateView(func(v *view) { change(&v.Record) })
	}
}

// run returns once the pod has left the API server and its files are removed, or as soon as the node stops and ends ctx.
func (w *worker) run(ctx context.Context) {
	var publishing sync.WaitGroup
	publishing.Go(w.publish)
	w.runPod(w.podContext(ctx))
	publishing.Wait()
	if ctx.Err() != nil {
		return
	}
	if err := w.folder.Remove(ctx); err != nil {
		w.logProblem("cannot remove the logs of a deleted pod", err)
	}
}

// runPod runs the container until the pod has ended, and then frees what the pod held.
func (w *worker) runPod(ctx context.Context) {
	failure := w.runAttempts(ctx)
	if !w.removeVM(ctx) {
		return
	}
	w.sources.forget()
	w.pool.Release(string(w.uid))
	if _, v := w.snapshot(); v.Done {
		return
	}
	if failure == nil {
		failure = w.failure(nil)
	}
	w.saveRecord(func(r *podstate.Record) {
		r.Done = true
		r.Failure = failure
	})
}

// runAttempts restarts the container as its policy says, and returns why the pod failed, or nil.
// Each step goes by the record, so a restarted node continues where it was.
func (w *worker) runAttempts(ctx context.Context) *podstate.Cause {
	if w.recordErr != nil {
		return &podstate.Cause{Reason: "UnreadableRecord", Message: w.explain(w.recordErr)}
	}
	for {
		_, v := w.snapshot()
		if v.Done {
			return nil
		}
		if v.Outcome == nil {
			outcome, err := w.runAttempt(ctx)
			if ctx.Err() != nil {
				return nil
			}
			failure := w.failure(err)
			if outcome == nil {
				return failure
			}
			w.saveOutcome(outcome)
			if failure != nil {
				return failure
			}
		}
		if !w.removeVM(ctx) {
			return nil
		}
		if !w.restart() {
			return nil
		}
	}
}

// failure returns why the pod fails whatever its container did, or nil.
func (w *worker) failure(err error) *podstate.Cause {
	if errors.As(err, new(unsupportedError)) {
		w.recordEvent(corev1.EventTypeWarning, "Unsupported", w.explain(err))
		return &podstate.Cause{Reason: "Unsupported", Message: w.explain(err)}
	}
	if cause := context.Cause(w.active); errors.Is(cause, errDeadline) {
		return &podstate.Cause{Reason: "DeadlineExceeded", Message: cause.Error()}
	}
	return nil
}

func (w *worker) saveOutcome(result *job.Outcome) {
	w.saveRecord(func(r *podstate.Record) {
		result.Started = r.Started
		r.Outcome = result
		if result.Finished.Sub(r.Started) >= longRun {
			r.Crashes = 0
		}
	})
}

// removeVM removes the pod's VM, however many tries that takes, and reports whether the node still runs.
func (w *worker) removeVM(ctx context.Context) bool {
	for failures := 0; ctx.Err() == nil; failures++ {
		vms, err := w.engine.List(ctx)
		_, v := w.snapshot()
		for _, info := range vms {
			if info.Keeper == w.keeper(w.uid) {
				err = errors.Join(err, w.engine.RemoveInstance(ctx, info.Name, info.VMID))
			}
		}
		err = errors.Join(err, v.Runner.WaitOrKill(ctx, job.RunnerGrace))
		if err == nil || ctx.Err() != nil {
			break
		}
		w.recordEvent(corev1.EventTypeWarning, "FailedKillPod", "cannot remove the VM: "+w.explain(err))
		_ = wait.Sleep(ctx, backOff(time.Second, failures))
	}
	return ctx.Err() == nil
}

// restart waits out the back-off and begins a new attempt, if the pod is to have one.
func (w *worker) restart() bool {
	pod, v := w.snapshot()
	policy := pod.Spec.RestartPolicy
	if w.active.Err() != nil || policy == corev1.RestartPolicyNever || policy == corev1.RestartPolicyOnFailure && v.Outcome.Code == 0 {
		return false
	}
	if v.Crashes > 0 {
		pause := backOff(firstBackOff, v.Crashes-1)
		message := fmt.Sprintf("waiting %s before the next restart", pause)
		w.recordEvent(corev1.EventTypeWarning, "BackOff", message)
		w.setWaiting(reasonCrashLoop, message)
		if wait.Sleep(w.active, time.Until(v.Outcome.Finished.Add(pause))) != nil {
			return false
		}
	}
	_ = w.folder.RemoveAttempt(v.Restarts - 1) // it goes with the pod at the latest
	w.updateView(func(v *view) {
		v.ready = false
		v.waiting = podstate.Cause{Reason: reasonCreating}
	})
	w.saveRecord(func(r *podstate.Record) {
		r.Restarts++
		r.Crashes++
		r.Previous = r.Outcome
		r.Attempt = podstate.Attempt{}
	})
	return true
}

// maxBackOff is the kubelet's.
const maxBackOff = 5 * time.Minute

// backOff returns the pause before a retry: first, doubled for each earlier failure, up to maxBackOff.
func backOff(first time.Duration, earlier int) time.Duration {
	return min(first<<min(earlier, 16), maxBackOff)
}
