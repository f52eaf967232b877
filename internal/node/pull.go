//go:build linux

package node

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"cocoon-macos/internal/image"
	"cocoon-macos/internal/size"
)

// ensureImage returns the pod's image. It pulls if the pod's policy says so, or if its namespace may not use the stored image yet.
func (w *worker) ensureImage(ctx context.Context, pod *corev1.Pod, asked vmRequest) (image.Image, error) {
	ref := asked.image
	policy := pod.Spec.Containers[0].ImagePullPolicy
	stored, err := w.engine.InspectImage(ref.String())
	// A download that goes on may need this pod's login, since the last one is kept in memory only.
	needsLogin := w.engine.ViewImage(stored).Download != nil && policy != corev1.PullNever && ref.Host() != ""
	present := err == nil && !needsLogin
	// Kubernetes makes Always the default for :latest, also where there is no registry to ask.
	if present && (policy != corev1.PullAlways || ref.Host() == "") && w.store.ACL(stored.Name).Allows(pod.Namespace) {
		w.recordEvent(corev1.EventTypeNormal, "Pulled", fmt.Sprintf("the image %q is on this node already", ref))
		return stored, nil
	}
	const absent = "this node has no image %q that the namespace may use, and %s"
	if policy == corev1.PullNever {
		return stored, waitingError{"ErrImageNeverPull", fmt.Errorf(absent, ref, "imagePullPolicy is Never")}
	}
	if ref.Host() == "" {
		return stored, waitingError{"ErrImagePull", fmt.Errorf(absent, ref, "the name has no registry's host to pull it from")}
	}
	began := time.Now()
	w.recordEvent(corev1.EventTypeNormal, "Pulling", fmt.Sprintf("pulling the image %q", ref))
	img, err := w.pull(ctx, pod, asked, present && policy != corev1.PullAlways)
	if err != nil {
		return img, waitingError{"ErrImagePull", err}
	}
	w.pulled.Raise()
	w.recordEvent(corev1.EventTypeNormal, "Pulled", fmt.Sprintf("the image %q (%s) was ready in %s", ref, size.Format(img.Size), time.Since(began).Round(time.Millisecond)))
	return img, nil
}

// pull asks the registry with the pod's credentials. Unless the stored image is to be kept, it then
// fetches what the reference means now. A forced pull would do that too, but reads every stored layer.
func (w *worker) pull(ctx context.Context, pod *corev1.Pod, asked vmRequest, keepStored bool) (image.Image, error) {
	ref := asked.image
	options, err := w.authorize(ctx, pod, ref)
	if err != nil {
		return image.Image{}, fmt.Errorf("cannot pull %s: %w", ref, err)
	}
	if keepStored {
		return w.engine.InspectImage(ref.String())
	}
	options.Lazy = asked.lazy
	options.NoRAM = !slices.Contains(w.warmImages, ref)
	// A new pod context shows this pull's first progress at once.
	pulled, err := w.engine.PullImage(w.podContext(ctx), ref.String(), options)
	return pulled.Image, err
}

// authorize finds a login of the pod's that the registry accepts, and remembers that its namespace has one.
func (w *worker) authorize(ctx context.Context, pod *corev1.Pod, ref image.Reference) (image.PullOptions, error) {
	secrets, err := w.pullSecrets(ctx, pod)
	if err != nil {
		return image.PullOptions{}, err
	}
	options, err := image.Authorize(ctx, ref, image.Access{PlainHTTP: slices.Contains(w.plainHTTP, ref.Host()), DockerConfigs: secrets})
	if image.IsDenied(err) {
		return options, fmt.Errorf("%s denied access; check the name and the pod's imagePullSecrets", ref.Host())
	}
	if err != nil {
		return options, err
	}
	// The ACL is written before the image is stored, so that no other namespace ever sees the image without it.
	acl := w.store.ACL(ref.String())
	if len(secrets) > 0 || !acl.Allows(pod.Namespace) {
		return options, acl.Add(pod.Namespace)
	}
	return options, nil
}

// pullSecrets returns the pod's pull secrets, each as a Docker config file.
func (w *worker) pullSecrets(ctx context.Context, pod *corev1.Pod) ([][]byte, error) {
	var configs [][]byte
	for _, ref := range pod.Spec.ImagePullSecrets {
		from := source{secret: true, name: ref.Name}
		data, err := w.sources.get(ctx, from, nil)
		legacy := data[corev1.DockerConfigKey]
		switch {
		case apierrors.IsNotFound(err): // as a kubelet, go on without
			w.recordEvent(corev1.EventTypeWarning, "FailedToRetrieveImagePullSecret", w.explain(err))
		case err != nil:
			return nil, err
		case data[corev1.DockerConfigJsonKey] == "" && legacy == "":
			return nil, fmt.Errorf("%s has no key %s; make it with `kubectl create secret docker-registry`", from, corev1.DockerConfigJsonKey)
		default:
			configs = append(configs, []byte(cmp.Or(data[corev1.DockerConfigJsonKey], `{"auths":`+legacy+`}`)))
		}
	}
	return configs, nil
}
