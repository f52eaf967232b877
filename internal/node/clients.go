//go:build linux

package node

import (
	"context"
	"path/filepath"

	"k8s.io/apimachinery/pkg/runtime"
	authenticationv1client "k8s.io/client-go/kubernetes/typed/authentication/v1"
	authorizationv1client "k8s.io/client-go/kubernetes/typed/authorization/v1"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/userfile"
)

// The rate limit of each client, which is the kubelet's.
const (
	clientQPS   = 50
	clientBurst = 100
)

const maxKubeconfig = 64 * size.MiB

// clients reach the API server. Each has its own rate limit,
// so that no flood of callers or events delays the lease.
type clients struct {
	core   corev1client.CoreV1Interface
	events corev1client.EventInterface
	leases coordinationv1client.LeasesGetter
	tokens authenticationv1client.TokenReviewInterface
	access authorizationv1client.SubjectAccessReviewInterface
}

func connect(ctx context.Context, kubeconfig string) (*clients, error) {
	rules := &clientcmd.ClientConfigLoadingRules{Precedence: filepath.SplitList(kubeconfig)}
	if len(rules.Precedence) == 1 {
		rules.ExplicitPath = kubeconfig // which must exist
	}
	api, err := userfile.Load(ctx, rules.Precedence, maxKubeconfig, func() (*clients, error) {
		loaded, err := rules.Load()
		if err != nil {
			return nil, err
		}
		return newClients(clientcmd.NewDefaultClientConfig(*loaded, nil)) // it reads the files that the kubeconfig names
	})
	if err != nil {
		return nil, fault.Invalid.Errorf("cannot use the kubeconfig %s: %w", kubeconfig, err)
	}
	return api, nil
}

func newClients(source clientcmd.ClientConfig) (*clients, error) {
	config, err := source.ClientConfig()
	if err != nil {
		return nil, err
	}
	config.QPS = clientQPS
	config.Burst = clientBurst
	config.UserAgent = program + "/" + version
	config.ContentType = runtime.ContentTypeProtobuf
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	// These cannot panic, since the same config has just worked for core.
	return &clients{
		core:   core,
		events: corev1client.NewForConfigOrDie(config).Events(""),
		leases: coordinationv1client.NewForConfigOrDie(config),
		tokens: authenticationv1client.NewForConfigOrDie(config).TokenReviews(),
		access: authorizationv1client.NewForConfigOrDie(config).SubjectAccessReviews(),
	}, nil
}
