//go:build linux

package node

import (
	"cmp"
	"log/slog"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// publish keeps the API server's copy of the pod true until the pod has left it.
// Any change there wakes it, so it also mends what others wrote while the node was away.
func (w *worker) publish() {
	var stale string // a resource version that has been written over
	for pause, failures := forever, 0; w.changed.Await(w.present, pause) == nil; {
		pod, v := w.snapshot()
		if pod.ResourceVersion == stale { // the informer is about to bring the next
			continue
		}
		switch wrote, err := w.write(pod, v); {
		case err == nil || apierrors.IsConflict(err) || apierrors.IsNotFound(err):
			if pause, failures = forever, 0; wrote {
				stale = pod.ResourceVersion
			}
		case w.present.Err() == nil:
			slog.Warn("cannot update the pod: "+err.Error(), "pod", pod.Namespace+"/"+pod.Name)
			pause, failures = backOff(time.Second, min(failures, 4)), failures+1
		}
	}
}

// write takes one step: it writes the status, or lets a deleted pod go once its VM has.
func (w *worker) write(pod *corev1.Pod, v view) (wrote bool, err error) {
	pods := w.api.core.Pods(pod.Namespace)
	if !hasEnded(pod) {
		next := pod.DeepCopy()
		v.describe(next, w.listen.Addr().String())
		if equality.Semantic.DeepEqual(next.Status, pod.Status) {
			return false, nil
		}
		next, err = pods.UpdateStatus(w.present, next, metav1.UpdateOptions{})
		return err == nil && next.ResourceVersion != pod.ResourceVersion, err
	}
	if !v.Done || pod.DeletionTimestamp == nil || valueOf(pod.DeletionGracePeriodSeconds) == 0 {
		return false, nil
	}
	return false, pods.Delete(w.present, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64), Preconditions: metav1.NewUIDPreconditions(string(pod.UID))})
}

func hasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func isReady(pod *corev1.Pod) bool {
	statuses := pod.Status.ContainerStatuses
	return len(statuses) > 0 && statuses[0].Ready
}

// stamp drops the fraction of a second, as the API server does.
func stamp(t time.Time) metav1.Time { return metav1.NewTime(t.Truncate(time.Second)) }

func (v view) running() bool { return v.VMID != "" && v.Outcome == nil && !v.Done }

// describe writes the view into the pod's status, and keeps the conditions of others.
func (v view) describe(pod *corev1.Pod, hostIP string) {
	status, container := &pod.Status, v.container(&pod.Spec.Containers[0])
	status.Phase, status.ContainerStatuses, status.StartTime = v.phase(), []corev1.ContainerStatus{container}, new(stamp(v.Accepted))
	status.Reason, status.Message = valueOf(v.Failure).Reason, valueOf(v.Failure).Message
	if waiting := container.State.Waiting; waiting != nil { // `kubectl describe` leaves out the container's own message
		status.Message = waiting.Message
	}
	status.HostIP, status.HostIPs = hostIP, []corev1.HostIP{{IP: hostIP}}
	if status.PodIP, status.PodIPs = v.IP, nil; v.IP != "" {
		status.PodIPs = []corev1.PodIP{{IP: v.IP}}
	}
	unready := "ContainersNotReady"
	if v.Done {
		unready = "PodCompleted"
	}
	setCondition(status, corev1.PodInitialized, true, "")
	setCondition(status, corev1.ContainersReady, container.Ready, unready)
	setCondition(status, corev1.PodReady, container.Ready, unready)
}

func (v view) phase() corev1.PodPhase {
	switch {
	case v.Done && v.Failure == nil && v.Outcome != nil && v.Outcome.Code == 0:
		return corev1.PodSucceeded
	case v.Done:
		return corev1.PodFailed
	case v.VMID == "" && v.Restarts == 0:
		return corev1.PodPending
	}
	return corev1.PodRunning
}

func (v view) container(spec *corev1.Container) corev1.ContainerStatus {
	status := corev1.ContainerStatus{
		Name: spec.Name, Image: spec.Image, ImageID: v.ImageID, RestartCount: v.Restarts,
		Ready: v.running() && v.ready, Started: new(v.running()), LastTerminationState: v.Previous.state(),
	}
	if v.VM != "" {
		status.ContainerID = "cocoon-macos://" + v.VM
	}
	waiting := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: v.waiting.Reason, Message: v.waiting.Message}}
	switch {
	case v.running():
		status.State.Running = &corev1.ContainerStateRunning{StartedAt: stamp(v.Started)}
	case v.Done && v.Outcome == nil:
		why := cmp.Or(v.Failure, &excuse{"ContainerStatusUnknown", "the pod was ended before its VM started"})
		status.State.Terminated = &corev1.ContainerStateTerminated{ExitCode: codeNeverRan, Reason: why.Reason, Message: why.Message}
	case v.Outcome == nil:
		status.State = waiting
	case !v.Done && v.waiting.Reason == crashLoop:
		status.State, status.LastTerminationState = waiting, v.Outcome.state()
	default:
		status.State = v.Outcome.state()
	}
	return status
}

func (o *outcome) state() corev1.ContainerState {
	if o == nil {
		return corev1.ContainerState{}
	}
	return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		ExitCode: o.Code, Reason: o.Reason, Message: o.Message, StartedAt: stamp(o.Started), FinishedAt: stamp(o.Finished),
	}}
}

func setCondition(status *corev1.PodStatus, kind corev1.PodConditionType, holds bool, whyNot string) {
	next := corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: stamp(time.Now())}
	if !holds {
		next.Status, next.Reason = corev1.ConditionFalse, whyNot
	}
	i := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
	if i < 0 {
		status.Conditions = append(status.Conditions, next)
		return
	}
	if status.Conditions[i].Status == next.Status {
		next.LastTransitionTime = status.Conditions[i].LastTransitionTime
	}
	status.Conditions[i] = next
}
