//go:build linux

// Package fleet tests cocoon-macos-node against a real control plane, with real guests.
package fleet

import (
	"strings"
	"testing"

	"cocoon-macos/test/fleet/cluster"
	"cocoon-macos/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// TestFleet shares one control plane. Each part has nodes of its own.
func TestFleet(t *testing.T) {
	c := cluster.Start(t)
	for _, part := range []struct {
		name string
		run  func(*testing.T, *cluster.Cluster)
	}{
		// The longest come first.
		{"proof", testProof},
		{"pods", testPods},
		{"warm pods that must not run", testWarmPodsThatMustNotRun},
		{"images", testImages},
		{"lazy", testLazyImage},
		{"node", testNode},
		{"cni", testCNI},
		{"crashing guest", testCrashingGuest},
		{"wait timeout", testWaitTimeout},
		{"warning", testWarning},
		{"host limits", testHostLimits},
	} {
		t.Run(part.name, func(t *testing.T) {
			t.Parallel()
			part.run(t, c.In(t))
		})
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %#v, want %#v", what, got, want)
	}
}

func contains(t *testing.T, what, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%s lacks %q:\n%s", what, word, text)
		}
	}
}

// describes waits until `kubectl describe` shows the words. Events arrive a moment after the status.
func describes(c *cluster.Cluster, pod string, words string) {
	c.TB.Helper()
	c.Eventually("kubectl describe to show "+words, func() bool { return strings.Contains(c.Kubectl("describe", "pod", pod), words) })
}

// awaitEvent waits for an event that matches a field selector and has the words.
func awaitEvent(c *cluster.Cluster, selector, words string) {
	c.TB.Helper()
	c.Eventually("an event with "+words, func() bool {
		return strings.Contains(c.Kubectl("get", "events", "--field-selector", selector, "-o", "jsonpath={.items[*].message}"), words)
	})
}
