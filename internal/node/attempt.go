//go:build linux

package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"

	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/job"
	"cocoon-macos/internal/podstate"
	"cocoon-macos/internal/process"
	"cocoon-macos/internal/vm/access"
	"cocoon-macos/internal/vm/power"
	"cocoon-macos/internal/wait"
)

const (
	probePeriod   = 10 * time.Second
	probeTimeout  = 10 * time.Second
	probeFailures = 3 // in a row make a pod unready

	// consoleDrain is how long the console of a VM is still read before the VM is removed.
	consoleDrain = 500 * time.Millisecond

	forever = 100 * 365 * 24 * time.Hour
)

// runAttempt runs the container once, in a VM that it starts or adopts. It returns
// no outcome if there never was a VM. What it returns once ctx has ended means nothing.
func (w *worker) runAttempt(ctx context.Context) (*job.Outcome, error) {
	if _, v := w.snapshot(); v.VMID != "" {
		w.adopt(ctx, v.VM)
	} else {
		// A VM that the record lacks was being made when the node was killed, and has run nothing.
		w.removeVM(ctx)
		if err := w.launch(w.active); err != nil {
			return nil, err
		}
	}
	pod, v := w.snapshot()
	watching, stopWatching := context.WithCancel(ctx)
	var watchers sync.WaitGroup
	defer watchers.Wait()
	defer stopWatching()
	if !hasCommand(pod) {
		copying, stopCopying := context.WithCancel(ctx)
		defer time.AfterFunc(consoleDrain, stopCopying) // if the VM has ended, the copy ends sooner
		watchers.Go(func() { w.copyConsole(copying, v.Record, true) })
	}
	if !v.Booted {
		if err := w.boot(w.active, v.VM); err != nil {
			return w.failedBoot(ctx, err), nil
		}
	}
	watchers.Go(func() { w.probe(watching, v.VM) })
	if hasCommand(pod) {
		return w.awaitCommand(ctx), nil
	}
	return w.awaitGuest(v.VM), nil
}

func hasCommand(pod *corev1.Pod) bool {
	return len(pod.Spec.Containers[0].Command)+len(pod.Spec.Containers[0].Args) > 0
}

// adopt gives a running VM a supervisor again, if its own died with the node.
func (w *worker) adopt(ctx context.Context, name string) {
	running, err := w.engine.Adopt(ctx, name)
	if running {
		slog.Info(fmt.Sprintf("adopting vm %q", name))
	}
	if err != nil {
		w.logProblem(fmt.Sprintf("vm %q has no supervisor", name), err)
	}
}

// command returns the container's command as it is for this attempt.
func (w *worker) command(ctx context.Context) (guest.Command, []string, error) {
	shared, v := w.snapshot()
	pod := *shared
	pod.Status.HostIP = w.listen.Addr().String()
	pod.Status.PodIP = v.IP
	return commandOf(ctx, &pod, w.sources)
}

// boot waits for SSH, and starts the pod's command.
func (w *worker) boot(ctx context.Context, name string) error {
	if err := w.engine.Wait(ctx, name, access.WaitOptions{For: access.ForSSH, Timeout: w.waitTimeout}); err != nil {
		return err
	}
	info, err := w.engine.Inspect(ctx, name)
	if err != nil {
		return err
	}
	w.updateView(func(v *view) { v.IP = info.IP })
	if pod, _ := w.snapshot(); hasCommand(pod) {
		err = w.startCommand(ctx)
	} else {
		w.saveRecord(func(r *podstate.Record) { r.Booted = true })
	}
	w.updateView(func(v *view) { v.ready = err == nil })
	return err
}

// startCommand hands the pod's command to a runner, so that it loses neither its life nor any output when the node restarts.
func (w *worker) startCommand(ctx context.Context) error {
	cmd, _, err := w.command(ctx)
	if err != nil {
		return err
	}
	_, v := w.snapshot()
	detached := job.Detached{VM: v.VM, Command: cmd, Folder: w.folder.Attempt(v.Restarts), Executable: w.self}
	return w.engine.Detach(detached, func(runner process.ID) error {
		err := w.commitRecord(func(r *podstate.Record) {
			r.Booted = true
			r.Runner = runner
		})
		if err != nil { // a restarted node would run the command again
			return fmt.Errorf("the command was not started, since the node cannot record that it was: %w", err)
		}
		return nil
	})
}

func (w *worker) failedBoot(ctx context.Context, err error) *job.Outcome {
	if w.active.Err() != nil {
		return job.Exited(job.CodeKilled, "the pod was ended while its guest booted")
	}
	pod, v := w.snapshot()
	if hasCommand(pod) { // there is no output, and the console may say why
		w.copyConsole(ctx, v.Record, false)
	}
	w.recordEvent(corev1.EventTypeWarning, "Failed", w.explain(err))
	return job.NotStarted(w.explain(err))
}

// copyConsole writes the VM's console, from its beginning, to the attempt's log.
func (w *worker) copyConsole(ctx context.Context, r podstate.Record, follow bool) {
	log, err := job.CreateLog(w.folder.Attempt(r.Restarts))
	if err == nil {
		defer log.Close()
		err = w.engine.Logs(ctx, r.VM, follow, log.Stream())
	}
	if err != nil && ctx.Err() == nil {
		w.logProblem(fmt.Sprintf("cannot keep the console of vm %q", r.VM), err)
	}
}

// probe marks the pod as ready while SSH answers, until ctx ends.
func (w *worker) probe(ctx context.Context, name string) {
	_, v := w.snapshot()
	pause := probePeriod
	if !v.ready {
		pause = 0
	}
	for failures := 0; wait.Sleep(ctx, pause) == nil; {
		err := w.checkSSH(ctx, name)
		pause = probePeriod
		switch {
		case ctx.Err() != nil:
			return
		case err == nil:
			failures = 0
			w.updateView(func(v *view) { v.ready = true })
		case failures+1 < probeFailures:
			failures++
			pause = time.Second
		default:
			w.recordEvent(corev1.EventTypeWarning, "Unhealthy", "SSH does not answer: "+w.explain(err))
			w.updateView(func(v *view) { v.ready = false })
		}
	}
}

func (w *worker) checkSSH(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	err := w.engine.CheckLogin(ctx, name)
	if errors.Is(err, guest.ErrRefused) { // sshd answered; the pod may have changed the password
		return nil
	}
	return err
}

// awaitCommand waits for the runner. If the pod is to end first, its command gets SIGTERM and the grace period.
func (w *worker) awaitCommand(ctx context.Context) *job.Outcome {
	_, v := w.snapshot()
	if v.Runner.Wait(w.active) != nil && ctx.Err() == nil {
		w.recordEvent(corev1.EventTypeNormal, "Killing", "sending SIGTERM to the command")
		_ = v.Runner.Signal(syscall.SIGTERM) // if that fails, removing the VM ends the command
		_ = v.Runner.Wait(w.grace)
	}
	if v.Runner.Alive() {
		return job.Exited(job.CodeKilled, "the command did not end within the grace period")
	}
	result, err := w.folder.Attempt(v.Restarts).ReadOutcome()
	if err != nil {
		return job.Lost("the process that followed the command was ended, as when the host goes down")
	}
	if err := w.engine.FlushMounts(w.grace, v.VM); err != nil && w.grace.Err() == nil {
		w.recordEvent(corev1.EventTypeWarning, "FailedUnmount", w.explain(err))
	}
	if result.Code != 0 && w.active.Err() == nil {
		w.engine.ReportRefusals(w.podContext(ctx), v.VM)
	}
	return result
}

// awaitGuest waits for the VM to end. If the pod is to end first, the guest gets the grace period to shut down.
func (w *worker) awaitGuest(name string) *job.Outcome {
	_ = w.engine.Wait(w.active, name, access.WaitOptions{For: access.ForStopped, Timeout: forever}) // Inspect below tells how it ended
	if w.active.Err() != nil && w.grace.Err() == nil {
		pod, _ := w.snapshot()
		w.recordEvent(corev1.EventTypeNormal, "Killing", "shutting the guest down")
		grace := duration(cmp.Or(pod.DeletionGracePeriodSeconds, pod.Spec.TerminationGracePeriodSeconds))
		_ = w.engine.Stop(w.grace, name, power.StopOptions{Timeout: grace + time.Second})
	}
	info, err := w.engine.Inspect(w.exists, name)
	switch {
	case err != nil:
		return job.Lost(w.explain(err))
	case info.PID != 0 || info.LastExit == nil:
		return job.Exited(job.CodeKilled, "the guest did not shut down within the grace period")
	case info.ShutDownCleanly():
		return job.Exited(0, "the guest shut down")
	default:
		return job.Exited(job.CodeKilled, fmt.Sprintf("the VM ended (%s)", info.LastExit))
	}
}
