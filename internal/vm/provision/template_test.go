package provision

import (
	"fmt"
	"strings"
	"testing"

	"cocoon-macos/internal/vm/spec"
)

// parse reads words such as egress=none into a change.
func parse(t *testing.T, words string) (change spec.Change) {
	t.Helper()
	settings := map[string]spec.Setting{"egress": spec.Egress, "allow": spec.Allow, "deny": spec.Deny}
	for word := range strings.FieldsSeq(words) {
		name, value, _ := strings.Cut(word, "=")
		if err := settings[name].Parse(&change, value); err != nil {
			t.Fatal(err)
		}
	}
	return change
}

func TestAJobIsPublicUnlessToldAndNeverWiderThanItsSource(t *testing.T) {
	for _, c := range []struct{ source, told, want string }{
		{"", "", "public [] []"},
		{"", "egress=open", "open [] []"},
		{"", "egress=none", "none [] []"},
		{"", "allow=a.example", "none [a.example] []"},
		{"", "allow=none", "public [] []"},
		{"", "egress=public allow=host", "public [host] []"},
		{"", "deny=a.example", "public [] [a.example]"},
		{"egress=none", "", "none [] []"},
		{"allow=a.example", "", "none [a.example] []"},
		{"egress=none", "egress=public", "public [] []"},
		{"deny=a.example", "", "public [] [a.example]"},
		{"deny=a.example", "deny=b.example", "public [] [a.example b.example]"},
		{"deny=a.example", "deny=none", "public [] []"},
	} {
		source, err := parse(t, c.source).Apply(spec.Default())
		if err != nil {
			t.Fatal(err)
		}
		vm, err := confine(parse(t, c.told), source.Policy()).Apply(source.ForClone())
		if err != nil {
			t.Fatal(err)
		}
		policy := vm.Policy()
		if got := fmt.Sprintf("%s %v %v", policy.Mode, policy.Allow, policy.Deny); got != c.want {
			t.Errorf("a source with %q, told %q, gives %s, not %s", c.source, c.told, got, c.want)
		}
	}
}
