//go:build linux

package node

import (
	"errors"
	"fmt"
	"testing"
)

func TestAPodMountsOnlyTheNodesShares(t *testing.T) {
	folder := t.TempDir()
	c := &config{networks: []offeredNetwork{{name: userNetwork}}}
	if err := (&flags{shares: []string{"cache=" + folder}}).parseShares(c); err != nil {
		t.Fatal(err)
	}
	refused := annotationField(mountsKey)
	for list, want := range map[string]string{
		"cache:a, cache:/Volumes/b:ro": "[cache:a cache:/Volumes/b:ro]",
		"":                             "[]",
		"other:a":                      refused,
		folder + ":a":                  refused,
		"cache:a,cache:a":              refused,
		"cache":                        refused,
	} {
		asked, err := c.requestOf(podOf(t, mountsKey+": '"+list+"'", "", ""))
		got := fmt.Sprint(asked.mounts)
		if refusal, ok := errors.AsType[unsupportedError](err); ok {
			got = refusal.field
		}
		if got != want {
			t.Errorf("%q got %s (%v), want %s", list, got, err, want)
		}
	}
}
