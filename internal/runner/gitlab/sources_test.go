package gitlab

import (
	"strings"
	"testing"

	"cocoon-macos/internal/runner"
)

func TestAPatternMatchesTheCanonicalReference(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("a", 64)
	for _, c := range []struct{ pattern, allowed, refused string }{
		{"xcode", "xcode xcode:latest", "xcode:1 xcode2 a/xcode"},
		{"xcode:1", "xcode:1", "xcode:10 xcode:1" + digest},
		{"xcode:*", "xcode xcode:16.1", "xcode:5000/other xcode2:1 r.example/xcode:1"},
		{" 'R.Example/ci/*' ", "r.example/ci/a R.EXAMPLE/ci/a:1 r.example/ci/a" + digest, "r.example/ci/a/b rxexample/ci/a r.example/ci/../b r.example.org/ci/a"},
		{"r.example/ci/**", "r.example/ci/a r.example/ci/a/b:1", "r.example/cia r.example:444/ci/a"},
		{"r.example/*/mac", "r.example/a/mac r.example/a/mac:latest", "r.example/a/mac:1 r.example/a/b/mac"},
		{"*.example/mac:*", "a.example/mac:1", "other.test/a.example/mac:1"},
		{"r.example/mac@*", "r.example/mac:1" + digest, "r.example/mac:1"},
		{"**", "xcode r.example/a/b:1", "/etc/passwd ./disk.qcow2 ../disk.qcow2 ~/disk https://r.example/disk.qcow2 file:///disk"},
	} {
		sources, err := ParseSources([]string{c.pattern}, nil, nil, "")
		if err != nil {
			t.Fatal(err)
		}
		for name := range strings.FieldsSeq(c.allowed) {
			if _, err := sources.choose(name); err != nil {
				t.Errorf("%q refuses %s: %v", c.pattern, name, err)
			}
		}
		for name := range strings.FieldsSeq(c.refused) {
			if source, err := sources.choose(name); err == nil {
				t.Errorf("%q allows %s, as %s", c.pattern, name, source)
			}
		}
	}
}

func TestAPatternThatCanMatchNothingIsRefused(t *testing.T) {
	for _, text := range []string{"", "https://r.example/*", "/images/*", "Xcode:*", "xcode:1?", "xcode:{1,2}", "a:* b:*"} {
		if _, err := ParseSources([]string{text}, nil, nil, ""); err == nil || !strings.Contains(err.Error(), "can match no image") {
			t.Errorf("%q gives %v", text, err)
		}
	}
}

func TestTheDefaultAndWarmSourcesNeedNoPattern(t *testing.T) {
	for _, c := range []struct {
		fallback, name string
		want           runner.Source
	}{
		{"xcode", "", runner.Source{Image: "xcode:latest"}},
		{"xcode", "xcode:latest", runner.Source{Image: "xcode:latest"}},
		{"xcode", "golden", runner.Source{Warm: "golden"}},
		{"golden", "", runner.Source{Warm: "golden"}},
		{"xcode", "ready:latest", runner.Source{Image: "ready:latest", Resume: true}},
		{"ready", "", runner.Source{Image: "ready:latest", Resume: true}},
		{"xcode", "ready:2", runner.Source{}},
		{"golden", "other", runner.Source{}},
		{"", "", runner.Source{}},
	} {
		sources, err := ParseSources(nil, []string{"golden"}, []string{"ready"}, c.fallback)
		if err != nil {
			t.Fatal(err)
		}
		got, err := sources.choose(c.name)
		if got != c.want || (err != nil) != (c.want == runner.Source{}) {
			t.Errorf("with the default %q, %q gives %#v and %v", c.fallback, c.name, got, err)
		}
	}
}

func TestTheImagesVariablesComeFromTheJobsFile(t *testing.T) {
	t.Setenv("TAG", "host")
	job := Job{Variables: []variable{
		{Key: "VERSION", Value: "15"},
		{Key: "VERSION", Value: "16"},
		{Key: "IMAGE", Value: " xcode:$VERSION "},
		{Key: "RAW", Value: "$VERSION", Raw: true},
		{Key: "LOOP", Value: strings.Repeat("$LOOP", 1<<20)},
	}}
	for name, want := range map[string]string{"xcode:${VERSION}": "xcode:16", "$IMAGE": "xcode:16", "$RAW": "$VERSION", "xcode$TAG": "xcode"} {
		job.Image.Name = name
		if got := job.imageName(); got != want {
			t.Errorf("%q gives %q, not %q", name, got, want)
		}
	}
	job.Image.Name = "$LOOP$LOOP"
	if got := len(job.imageName()); got > maxImageText {
		t.Errorf("a variable that names itself gives %d bytes", got)
	}
}
