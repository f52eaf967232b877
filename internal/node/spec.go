//go:build linux

package node

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"cocoon-macos/internal/egress"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/mount"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/vm/spec"
)

// The annotations of a pod.
const (
	diskKey    = keyPrefix + "disk-size"
	networkKey = keyPrefix + "network"
	warmKey    = keyPrefix + "warm-source"
	lazyKey    = keyPrefix + "lazy"
	egressKey  = keyPrefix + "egress"
	allowKey   = keyPrefix + "allow"
	denyKey    = keyPrefix + "deny"
	mountsKey  = keyPrefix + "mounts"
)

// unsupportedError is about a field whose value this node will never accept. The pod fails.
type unsupportedError struct {
	field string
	cause error
}

func unsupported(field, why string) error { return unsupportedError{field, errors.New(why)} }

func (e unsupportedError) Error() string { return e.field + ": " + e.cause.Error() }

func (e unsupportedError) Unwrap() error { return e.cause }

// vmRequest is the VM that a pod asks for.
type vmRequest struct {
	image     image.Reference
	warm      string // a VM to clone instead
	lazy      bool   // start before the image has been downloaded
	cpus      int    // 0 if the pod does not say; the same goes for the sizes
	memoryMiB int64
	diskSize  int64
	network   offeredNetwork
	mounts    []mount.Mount // the host's side of each names a share

	egress           egress.Policy // as asked for; see setPolicy
	egressAnnotation string        // one of those that asked for it, or ""
}

// requestOf reads a pod, or refuses it. It looks at nothing on the host.
func (c *config) requestOf(pod *corev1.Pod) (r vmRequest, err error) {
	if err := checkSupported(&pod.Spec); err != nil {
		return r, err
	}
	container := &pod.Spec.Containers[0]
	if err := checkEnvironment(container); err != nil {
		return r, err
	}
	// Neither a path nor a URL is a reference.
	if r.image, err = image.ParseReference(container.Image); err != nil {
		return r, unsupportedError{containerField + "image", err}
	}
	// CPUs come in pairs, since macOS hangs on odd counts.
	r.cpus = int(2 * units(amountOf(container, corev1.ResourceCPU), 2))
	r.memoryMiB = units(amountOf(container, corev1.ResourceMemory), size.MiB)
	r.network = c.networks[0]
	for _, key := range slices.Sorted(maps.Keys(pod.Annotations)) {
		if err := c.applyAnnotation(&r, key, strings.TrimSpace(pod.Annotations[key])); err != nil {
			return r, unsupportedError{annotationField(key), err}
		}
	}
	return r, nil
}

// amountOf returns the container's limit, or else its request.
func amountOf(container *corev1.Container, name corev1.ResourceName) resource.Quantity {
	if limit := container.Resources.Limits[name]; !limit.IsZero() {
		return limit
	}
	return container.Resources.Requests[name]
}

// units divides the amount by unit, rounding up. It caps the result, far above what any VM may have, so that nothing overflows.
func units(amount resource.Quantity, unit int64) int64 {
	const limit = 1 << 30
	if amount.CmpInt64(limit*unit) > 0 {
		return limit
	}
	return (amount.Value() + unit - 1) / unit
}

func (c *config) applyAnnotation(r *vmRequest, key, value string) (err error) {
	switch key {
	case diskKey:
		r.diskSize, err = size.Parse(value, 1)
	case networkKey:
		var names []string
		for _, offer := range c.networks {
			names = append(names, offer.name)
			if offer.name == value {
				r.network = offer
				return nil
			}
		}
		return fmt.Errorf("this node does not offer the network %.80q; its --network has %s", value, strings.Join(names, ", "))
	case egressKey, allowKey, denyKey:
		err = r.applyEgressAnnotation(key, value)
	case mountsKey:
		r.mounts, err = c.parseMounts(value)
	case lazyKey:
		if r.lazy, err = strconv.ParseBool(value); err != nil {
			return fmt.Errorf("%.80q is neither true nor false", value)
		}
	case warmKey:
		r.warm = value
		if !slices.Contains(c.warmSources, value) {
			return fmt.Errorf("%.80q is no warm source of this node; its operator lists them with --warm-source", value)
		}
	default:
		if strings.HasPrefix(key, keyPrefix) {
			return fmt.Errorf("there is no such annotation; there are %s, %s, %s, %s, %s, %s, %s and %s", diskKey, networkKey, egressKey, allowKey, denyKey, mountsKey, lazyKey, warmKey)
		}
	}
	return err
}

// restriction is a field that a VM cannot honour, and whether the pod has set it.
type restriction struct {
	violated   bool
	field, why string
}

func checkSupported(spec *corev1.PodSpec) error {
	const onlyOne = "a pod here is one VM, so it has exactly one container"
	if len(spec.Containers) != 1 {
		return unsupported("spec.containers", onlyOne)
	}
	const (
		noVolumes = "a VM mounts no volumes; pass data in the environment, fetch it in the command, or mount a share of the node with " + mountsKey
		ownKernel = "a VM shares nothing with its host"
		ownDNS    = "the guest gets its names from its network"
		onlySSH   = "a pod here is ready when SSH answers, and has no other checks"
	)
	container := &spec.Containers[0]
	restrictions := slices.Concat([]restriction{
		{len(spec.InitContainers) > 0, "spec.initContainers", onlyOne},
		{slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return !isTokenVolume(v) }), "spec.volumes", noVolumes},
		{spec.HostNetwork, "spec.hostNetwork", ownKernel},
		{spec.HostPID, "spec.hostPID", ownKernel},
		{spec.HostIPC, "spec.hostIPC", ownKernel},
		{len(spec.ResourceClaims) > 0, "spec.resourceClaims", ownKernel},
		{len(spec.HostAliases) > 0, "spec.hostAliases", ownDNS},
		{spec.DNSConfig != nil, "spec.dnsConfig", ownDNS},
		{len(spec.ReadinessGates) > 0, "spec.readinessGates", onlySSH},
		{spec.Resources != nil, "spec.resources", "give the container's resources instead"},
		{container.LivenessProbe != nil, containerField + "livenessProbe", onlySSH},
		{container.ReadinessProbe != nil, containerField + "readinessProbe", onlySSH},
		{container.StartupProbe != nil, containerField + "startupProbe", onlySSH},
		{container.Lifecycle != nil, containerField + "lifecycle", "a VM has no hooks; do that work in the command"},
		{container.RestartPolicy != nil, containerField + "restartPolicy", "give spec.restartPolicy instead"},
		{container.Stdin, containerField + "stdin", "nothing can attach to the command; use `kubectl exec -i`"},
		{container.TTY, containerField + "tty", "nothing can attach to the command; use `kubectl exec -it`"},
		{
			slices.ContainsFunc(container.Ports, func(p corev1.ContainerPort) bool { return p.HostPort != 0 }),
			containerField + "ports[].hostPort", "a pod here binds no port of the host; use a CNI network or `kubectl port-forward`",
		},
	}, resourceRestrictions(container), securityRestrictions(spec))
	for _, d := range restrictions {
		if d.violated {
			return unsupported(d.field, d.why)
		}
	}
	return nil
}

// isTokenVolume recognises the volume that the API server adds to every pod. The node ignores it.
func isTokenVolume(v corev1.Volume) bool {
	return strings.HasPrefix(v.Name, "kube-api-access-") && v.Projected != nil
}

func resourceRestrictions(container *corev1.Container) (restrictions []restriction) {
	// The API server has copied each limit that has no request.
	for _, name := range slices.Sorted(maps.Keys(container.Resources.Requests)) {
		other := name != corev1.ResourceCPU && name != corev1.ResourceMemory
		restrictions = append(restrictions, restriction{other, containerField + "resources[" + string(name) + "]", "a VM takes only cpu and memory; for its disk see " + diskKey})
	}
	return restrictions
}

// securityRestrictions leaves out the settings that only shield the host, which the VM does anyway.
func securityRestrictions(spec *corev1.PodSpec) []restriction {
	const account = "the command runs as the image's login user, or as root with runAsUser 0"
	const linuxOnly = "that has no meaning in macOS"
	pod := valueOf(spec.SecurityContext)
	own := valueOf(spec.Containers[0].SecurityContext)
	const podField, ownField = "spec.securityContext.", containerField + "securityContext."
	nonRoot := valueOf(pod.RunAsNonRoot)
	if own.RunAsNonRoot != nil {
		nonRoot = *own.RunAsNonRoot
	}
	return []restriction{
		{valueOf(pod.RunAsUser) != 0, podField + "runAsUser", account},
		{valueOf(own.RunAsUser) != 0, ownField + "runAsUser", account},
		{pod.RunAsGroup != nil, podField + "runAsGroup", account},
		{own.RunAsGroup != nil, ownField + "runAsGroup", account},
		{nonRoot && asRoot(spec), ownField + "runAsNonRoot", "it contradicts runAsUser 0"},
		{len(pod.Sysctls) > 0, podField + "sysctls", linuxOnly},
		{valueOf(own.Privileged), ownField + "privileged", account},
		{len(valueOf(own.Capabilities).Add) > 0, ownField + "capabilities.add", linuxOnly},
		{valueOf(own.ReadOnlyRootFilesystem), ownField + "readOnlyRootFilesystem", "the VM's disk is writable, and is thrown away with it"},
	}
}

// asRoot relies on securityRestrictions, which leaves no user but 0.
func asRoot(spec *corev1.PodSpec) bool {
	return valueOf(spec.SecurityContext).RunAsUser != nil || valueOf(spec.Containers[0].SecurityContext).RunAsUser != nil
}

func valueOf[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}

// checkWarmSource checks the request for a warm clone against its source, whose hardware it gets.
func (r vmRequest) checkWarmSource(source spec.Status) error {
	const fixed = "a warm VM has the hardware of its source: "
	switch {
	case r.cpus != 0 && r.cpus != source.CPUs:
		return unsupported(containerField+"resources[cpu]", fmt.Sprintf("%s%d CPUs", fixed, source.CPUs))
	case r.memoryMiB != 0 && r.memoryMiB != source.MemoryMiB():
		return unsupported(containerField+"resources[memory]", fixed+source.Memory+"Mi")
	case r.diskSize != 0 && r.diskSize != source.Storage:
		return unsupported(annotationField(diskKey), fixed+size.Format(source.Storage))
	case r.network.name != userNetwork && r.network.name != offlineNetwork:
		return unsupported(annotationField(networkKey), "a warm VM keeps its source's MAC, so it needs the network user or offline")
	}
	return nil
}
