//go:build linux

// Package node makes a host a Kubernetes node whose pods are VMs. docs/fleet.md is its manual.
//
// virtual-kubelet registers the node, keeps its lease and speaks the kubelet's streaming
// protocols. Pods are followed here, by UID. The library's pod controller goes by name, and
// deletes a pod from the API server without waiting for its VM.
package node

import (
	"context"
	"fmt"
	"log/slog"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	events "k8s.io/client-go/tools/record"

	"cocoon-macos/internal/capacity"
	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/podstate"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/wait"
)

const (
	program = "cocoon-macos-node"
	// keyPrefix begins our labels, taints and annotations.
	keyPrefix = "cocoon-macos/"
	// nodeKey is the label by which pods select these nodes, and the taint that they tolerate.
	nodeKey = keyPrefix + "node"

	guestOS   = "darwin"
	guestArch = "amd64"
)

// node is what all parts of a running node share.
type node struct {
	*config
	api    *clients
	engine *engine.Engine
	store  *podstate.Store
	events events.EventRecorder
	// pool admits VMs. The scheduler counts too, but it goes by requests,
	// and misses pods that name their node or were deleted by force.
	pool *capacity.Pool

	kubeletVersion string
	// pulled asks for the node's list of images to be reported again.
	pulled wait.Signal
}

// serve runs the node until ctx ends. The VMs go on.
func serve(ctx context.Context, c *config) error {
	api, err := connect(ctx, c.kubeconfig)
	if err != nil {
		return err
	}
	limits := capacity.Limits{VMs: int(c.allocatable.Pods().Value()), MemoryMiB: c.allocatable.Memory().Value() / size.MiB}
	n := &node{config: c, api: api, pool: capacity.NewPool(limits), pulled: wait.NewSignal()}
	n.engine, err = engine.Open(engine.Config{StateDir: c.stateDir, Executable: c.executable, Defaults: c.engineDefaults(), HostFiles: true})
	if err != nil {
		return err
	}
	n.engine = n.engine.WithShares(c.shares)
	n.store, err = podstate.Open(n.engine.StateDir(), c.name)
	if err != nil {
		return err
	}
	defer n.store.Close()

	broadcaster := events.NewBroadcaster(events.WithContext(ctx))
	defer broadcaster.Shutdown()
	broadcaster.StartRecordingToSink(&corev1client.EventSinkImpl{Interface: api.events})
	n.events = broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: program, Host: c.name})

	err = n.run(ctx)
	if ctx.Err() == nil {
		return err
	}
	slog.Info("the node has stopped, and its VMs go on")
	return nil
}

// engineDefaults lets the node's password be tried on a warm pod too, whose login is its source's.
func (c *config) engineDefaults() (defaults engine.Defaults) {
	if password, given := spec.SSHPassword.In(c.settings); given {
		spec.SSHPassword.Set(&defaults.Settings, password)
	}
	return defaults
}

func (n *node) run(ctx context.Context) error {
	if err := n.checkName(ctx); err != nil {
		return err
	}
	n.kubeletVersion = kubeletVersion(n.api.serverVersion(ctx))
	pods := newPods(n)
	endpoint, err := n.openEndpoint(ctx, pods)
	if err != nil {
		return err
	}
	defer endpoint.listener.Close()
	slog.Info(fmt.Sprintf("the node %q has %s slots, and listens on %s", n.name, n.capacity.Pods(), endpoint.listener.Addr()))
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return pods.follow(ctx) })
	parts.Go(func() error {
		select {
		case <-pods.adopted: // until then a running pod would be unknown to callers
		case <-ctx.Done():
			return nil
		}
		parts.Go(func() error { return n.report(ctx, endpoint.port()) })
		return endpoint.serve(ctx)
	})
	return parts.Wait()
}
