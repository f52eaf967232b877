//go:build linux

package node

import (
	"errors"
	"fmt"
	"testing"

	"cocoon-macos/internal/egress"
	"cocoon-macos/internal/network"
	"cocoon-macos/internal/vm/spec"
)

func TestAPodCanOnlyNarrowItsPolicy(t *testing.T) {
	public := flags{egress: []string{"public"}, allow: []string{"host:3128"}, deny: []string{"mail.test"}}
	closedSource := egress.Policy{Mode: egress.None}
	for _, test := range []struct {
		node        flags
		annotations string
		want        string // the policy, or the annotation that is refused
	}{
		{public, "", "{public [host:3128] [mail.test]}"},
		{public, "cocoon-macos/deny: a.test", "{public [host:3128] [mail.test a.test]}"},
		{public, "cocoon-macos/allow: 'a.test:443, host:3128'", "{none [a.test:443 host:3128] [mail.test]}"},
		{public, "cocoon-macos/allow: none", "{none [] [mail.test]}"},
		{public, "cocoon-macos/egress: open", annotationField(egressKey)},
		{public, "cocoon-macos/allow: host", annotationField(allowKey)},
		{public, "cocoon-macos/allow: 10.0.0.0/8", annotationField(allowKey)},
		{public, "cocoon-macos/network: offline, cocoon-macos/deny: a.test", annotationField(denyKey)},
		{flags{allow: []string{"*.test"}}, "cocoon-macos/allow: a.test", "{none [a.test] []}"},
		{flags{}, "", "{none [] []}"},
		{flags{}, "cocoon-macos/egress: public", annotationField(egressKey)},
	} {
		user := network.Config{Mode: network.User}
		c := &config{networks: []offeredNetwork{{name: userNetwork, config: user}, {name: offlineNetwork, config: user, offline: true}}}
		if err := test.node.parseEgress(c); err != nil {
			t.Fatal(err)
		}
		asked, err := c.requestOf(podOf(t, test.annotations, "", ""))
		if err != nil {
			t.Fatal(err)
		}
		var settings spec.Change
		err = c.setPolicy(&settings, asked, closedSource)
		vm, _ := settings.Apply(spec.Default())
		got := fmt.Sprint(vm.Policy())
		if refusal, ok := errors.AsType[unsupportedError](err); ok {
			got = refusal.field
		}
		if got != test.want {
			t.Errorf("%q got %s (%v), want %s", test.annotations, got, err, test.want)
		}
	}
}
