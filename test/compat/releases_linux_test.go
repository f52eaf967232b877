package compat

import (
	"strings"
	"testing"

	"cocoon-macos/test/harness"
)

// release is a commit that users have installed.
type release struct {
	name   string
	commit string
	// nodeFlags are the flags of cocoon-macos-node, each of which takes a value. They are
	// listed because building that binary compiles Kubernetes' client, which takes minutes.
	nodeFlags []string
}

var releases = []release{
	{
		name:   "format-1",
		commit: harness.FirstRelease,
		nodeFlags: strings.Fields(`
			--accel --client-ca --cni-bin-dir --cni-conf-dir --cocoon-macos --kubeconfig --label
			--listen --name --network --opencore --plain-http --reserve-cpu --reserve-memory
			--slots --ssh-key --ssh-user --state-dir --tls-cert --tls-key --warm-source`),
	},
}

// forEachRelease runs a test once for each release, in parallel with the package's other tests.
func forEachRelease(t *testing.T, test func(*testing.T, release)) {
	t.Parallel()
	for _, r := range releases {
		t.Run(r.name, func(t *testing.T) { test(t, r) })
	}
}

// binary returns the path of the release's cocoon-macos.
func (r release) binary(t *testing.T) string {
	t.Helper()
	return harness.ReleaseBinary(t, r.commit)
}

// host returns a fresh host that runs the release.
func (r release) host(t *testing.T) *harness.Host {
	t.Helper()
	binary := r.binary(t)
	return withBinary(harness.New(t), binary)
}

// withBinary returns a host that runs another binary on the same state directory.
func withBinary(h *harness.Host, binary string) *harness.Host {
	other := *h
	other.Binary = binary
	return &other
}
