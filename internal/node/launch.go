//go:build linux

package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"cocoon-macos/internal/capacity"
	"cocoon-macos/internal/egress"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/job"
	"cocoon-macos/internal/podstate"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/vm/provision"
	"cocoon-macos/internal/vm/spec"
)

// The reasons for which a container waits. All but reasonNoCapacity are the kubelet's.
const (
	reasonCreating    = "ContainerCreating"
	reasonCrashLoop   = "CrashLoopBackOff"
	reasonConfigError = "CreateContainerConfigError"
	reasonRunError    = "RunContainerError"
	reasonNoCapacity  = "WaitingForRoom"
)

// waitingError keeps a VM from starting for now. The pod waits, and the node tries again.
type waitingError struct {
	reason string
	error
}

func (e waitingError) Unwrap() error { return e.error }

// launch starts the pod's VM, and keeps trying until it runs, the pod proves unsupported, or ctx ends.
func (w *worker) launch(ctx context.Context) error {
	for failures := 0; ctx.Err() == nil; failures++ {
		err := w.tryLaunch(ctx)
		if err == nil || errors.As(err, new(unsupportedError)) || ctx.Err() != nil {
			return err
		}
		reason := reasonRunError
		if waiting, ok := errors.AsType[waitingError](err); ok {
			reason = waiting.reason
		}
		pause := backOff(2*time.Second, failures)
		if reason == reasonNoCapacity { // asking again costs nothing
			pause = time.Second
		}
		_, v := w.snapshot()
		stillQueued := reason == reasonNoCapacity && v.waiting.Reason == reasonNoCapacity
		if !stillQueued {
			w.recordEvent(corev1.EventTypeWarning, "Failed", w.explain(err))
		}
		w.setWaiting(reason, w.explain(err))
		_ = w.edited.Await(ctx, pause) // the loop's condition sees the end of ctx
	}
	return context.Cause(ctx)
}

func (w *worker) tryLaunch(ctx context.Context) error {
	pod, _ := w.snapshot()
	asked, err := w.requestOf(pod)
	if err != nil {
		return err
	}
	request := provision.Request{Name: vmName(pod), Keeper: w.keeper(w.uid)}
	memoryMiB := asked.memoryMiB // if that is 0, it is known only with the image
	inherited := spec.Default().Policy()
	if asked.warm != "" {
		source, err := w.engine.Inspect(ctx, asked.warm)
		if err != nil {
			return err
		}
		if err := asked.checkWarmSource(source); err != nil {
			return err
		}
		request.Clone = &provision.Origin{VM: asked.warm, Warm: true}
		request.Clone.Confine = func(settings spec.Change, inherited egress.Policy) (spec.Change, error) {
			err := w.setPolicy(&settings, asked, inherited)
			return settings, err
		}
		memoryMiB = source.MemoryMiB()
		if inherited, err = source.Policy(); err != nil {
			return err
		}
	}
	var policy spec.Change
	if err := w.setPolicy(&policy, asked, inherited); err != nil {
		return err
	}
	if err := w.reserve(memoryMiB); err != nil {
		return err
	}
	w.sources.forget()
	if err := w.checkCommand(ctx); err != nil {
		return err
	}
	if request.Clone == nil {
		if memoryMiB, err = w.useImage(ctx, pod, asked, &request); err != nil {
			return err
		}
		if err := w.reserve(memoryMiB); err != nil {
			return err
		}
	}
	request.Settings = policy.Or(request.Settings)
	spec.SetNetwork(&request.Settings, asked.network.config)
	spec.Offline.Set(&request.Settings, asked.network.offline)
	spec.Mounts.Set(&request.Settings, asked.mounts)
	var start spec.Start
	if request.Clone != nil || request.Warm { // without a refresh it would have its source's clock, and the entropy of every other copy
		start = spec.Start{Wait: true, WaitTimeout: w.waitTimeout, MustRefresh: true}
	}
	start.Queue = true
	started, err := w.engine.Run(capacity.Observe(w.podContext(ctx), w.showWait), request, start)
	if shortage, ok := errors.AsType[capacity.ShortageError](err); ok && shortage.Permanent() {
		return unsupported(podFields[spec.Memory.Name], "the VM can never start, since "+shortage.Error())
	}
	if fault.KindOf(err) == fault.Invalid {
		return blameField(err)
	}
	if err != nil {
		return err
	}
	w.saveRecord(func(r *podstate.Record) {
		r.Attempt = podstate.Attempt{VM: started.Name, VMID: started.VMID, ImageID: started.ImageDigest, Started: time.Now().UTC()}
	})
	w.recordEvent(corev1.EventTypeNormal, "Started", fmt.Sprintf("started vm %q with %d CPUs and %s", started.Name, started.CPUs, size.Format(memoryMiB*size.MiB)))
	return nil
}

// showWait tells the pod's author of a wait for a place under the host's own limits.
func (w *worker) showWait(wait capacity.Wait) {
	if wait.For == "" {
		w.setWaiting(reasonCreating, "")
		return
	}
	w.setWaiting(reasonNoCapacity, "the VM waits for a place, since "+wait.For)
}

// vmName is recognisable in `cocoon-macos vm ls`, and new for each attempt.
func vmName(pod *corev1.Pod) string {
	return fmt.Sprintf("%.54s-%08x", pod.Name, rand.Uint32())
}

// reserve takes a slot and memory for the pod's VM, or tells the pod's author what is lacking.
func (w *worker) reserve(memoryMiB int64) error {
	err := w.pool.Reserve(string(w.uid), memoryMiB)
	shortage, ok := errors.AsType[capacity.ShortageError](err)
	if !ok {
		return err
	}
	format := func(mib int64) string { return size.Format(mib * size.MiB) }
	switch {
	case shortage.Resource == capacity.VMs:
		return waitingError{reasonNoCapacity, fmt.Errorf("all %d slots of the node are taken", shortage.Total)}
	case shortage.Permanent():
		return unsupported(podFields[spec.Memory.Name],
			fmt.Sprintf("the VM would have %s, and this node has %s for all of its VMs", format(shortage.Wanted), format(shortage.Total)))
	}
	return waitingError{reasonNoCapacity, fmt.Errorf(
		"the VM needs %s of memory and the node has %s left; request as much as the VM gets, so that the scheduler counts it",
		format(shortage.Wanted), format(shortage.Free),
	)}
}

// checkCommand finds a missing Secret, or a value that no guest can take, before a pull and a boot are spent.
func (w *worker) checkCommand(ctx context.Context) error {
	cmd, skipped, err := w.command(ctx)
	if err == nil {
		err = job.CheckDetached(cmd)
	}
	if err != nil {
		return waitingError{reasonConfigError, err}
	}
	if len(skipped) > 0 {
		w.recordEvent(corev1.EventTypeWarning, "InvalidEnvironmentVariableNames", fmt.Sprintf("skipped the keys that are no names for variables: %.500s", strings.Join(skipped, ", ")))
	}
	return nil
}

// useImage completes the request for a VM that is made from the pod's image, and returns the memory that it will have.
func (w *worker) useImage(ctx context.Context, pod *corev1.Pod, asked vmRequest, request *provision.Request) (memoryMiB int64, err error) {
	img, err := w.ensureImage(ctx, pod, asked)
	if err != nil {
		return 0, err
	}
	const hasLoader = false // no matter for the CPUs and the memory
	defaults, err := spec.FromImage(img.Config, hasLoader)
	if err != nil {
		return 0, unsupportedError{containerField + "image", err}
	}
	if slices.Contains(w.warmImages, asked.image) {
		request.Warm = w.canResume(asked, img, defaults)
	}
	// By digest, since another pod's pull may move the name meanwhile.
	request.Image = img.Digest().String()
	request.Lazy = asked.lazy
	request.Defaults = w.settings
	if asked.cpus != 0 {
		spec.CPUs.Set(&request.Settings, asked.cpus)
	}
	if asked.memoryMiB != 0 {
		spec.Memory.Set(&request.Settings, asked.memoryMiB)
	}
	if asked.diskSize != 0 {
		spec.Storage.Set(&request.Settings, asked.diskSize)
	}
	if asked.diskSize != 0 && asked.diskSize < img.VirtualSize || asked.diskSize > spec.MaxDiskSize {
		return 0, unsupported(annotationField(diskKey), fmt.Sprintf("a disk can only grow, from the image's %s up to %s", size.Format(img.VirtualSize), size.Format(spec.MaxDiskSize)))
	}
	return cmp.Or(asked.memoryMiB, defaults.Hardware.MemoryMiB), nil
}

// canResume reports whether a pod fits the RAM of an image that the operator trusts. If not, an event says why.
func (w *worker) canResume(asked vmRequest, img image.Image, hardware spec.Spec) bool {
	hardware.Resources.Storage = img.VirtualSize
	err := asked.checkWarmSource(hardware.Status())
	if img.Warm() == nil {
		err = errors.New("the image has no RAM")
	}
	if err != nil {
		w.recordEvent(corev1.EventTypeWarning, "ColdBoot", "booting cold: "+w.explain(err))
	}
	return err == nil
}
