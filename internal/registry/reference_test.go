package registry

import (
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"cocoon-macos/internal/fault"
)

func FuzzParseReference(f *testing.F) {
	sum := digest.FromString("").String()
	for text, want := range map[string]Reference{
		"tahoe":                        {Repository: "tahoe", Tag: "latest"},
		" team/tahoe:26-B\r\n":         {Repository: "team/tahoe", Tag: "26-B"},
		"Registry.Test/a/b:26":         {Host: "registry.test", Repository: "a/b", Tag: "26"},
		"docker://localhost/a":         {Host: "localhost", Repository: "a", Tag: "latest"},
		"[::1]:5000/a:1":               {Host: "[::1]:5000", Repository: "a", Tag: "1"},
		"host:5000/a:ignored@" + sum:   {Host: "host:5000", Repository: "a", Digest: digest.Digest(sum)},
		"":                             {},
		"Tahoe":                        {},
		"a b":                          {},
		"a:":                           {},
		"a@":                           {},
		"a@sha256:12":                  {},
		"../a":                         {},
		"./disk.qcow2":                 {},
		"/tmp/disk":                    {},
		"host.test/":                   {},
		"me@host.test/a":               {},
		strings.Repeat("a", MaxName+1): {},
	} {
		if got, err := ParseReference(text); got != want || (want == Reference{}) != (fault.KindOf(err) == fault.Invalid) {
			f.Errorf("ParseReference(%q) = %+v, %v; want %+v", text, got, err, want)
		}
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		ref, err := ParseReference(text)
		if err != nil {
			return
		}
		if again, err := ParseReference(ref.String()); again != ref {
			t.Errorf("%q became %q, which reads as %+v, %v", text, ref, again, err)
		}
	})
}

func TestParseHost(t *testing.T) {
	for text, want := range map[string]string{
		"registry.test": "registry.test", " https://Registry.Test:5000/v2/ ": "registry.test:5000", "registry.test/team/tahoe:26": "registry.test",
		"": "", "a b": "", "me:secret@registry.test": "",
	} {
		if got, err := ParseHost(text); got != want || (err == nil) != (want != "") || err != nil && strings.Contains(err.Error(), "secret") {
			t.Errorf("ParseHost(%q) = %q, %v; want %q", text, got, err, want)
		}
	}
}
