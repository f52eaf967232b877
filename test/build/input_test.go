package build

import (
	"maps"
	"strings"
	"testing"

	"cocoon-macos/internal/image"
	"cocoon-macos/test/harness"
)

// newIdleProject is for builds that must boot nothing.
func newIdleProject(t *testing.T) project {
	h := harness.New(t)
	h.OK("image", "import", harness.BlankDisk(t), "base")
	return newProject(h).withoutQEMU()
}

func TestAMistakeIsRefusedBeforeAnythingBoots(t *testing.T) {
	t.Parallel()
	p := newIdleProject(t)
	const good = "FROM base\nRUN true\n"
	for _, c := range []struct {
		dockerfile, flags string
		code              int
		words             string
	}{
		{good + "EXPOSE 80\n", "", 2, "Dockerfile:3: EXPOSE is not supported"},
		{good + "COPY missing .\n", "", 3, `Dockerfile:3: the context has no "missing"`},
		{good + "USER nobody\n", "", 2, `Dockerfile:3: USER "nobody" is not supported`},
		{good + "RUN --mount=type=secret,id=key,env=KEY true\n", "", 2, "give it with --secret"},
		{good + strings.Repeat("RUN true\n", 130), "", 2, "Dockerfile:126: a build on this image has room for 124"},
		{"FROM " + harness.BlankDisk(t) + "\n", "", 2, "Dockerfile:1: "},
		{"FROM absent\n", "", 3, `Dockerfile:1: image "absent" not found`},
		{good, "--pull always", 2, "names no registry"},
		{good, "--secret id=UNSET_VARIABLE", 2, "is not set"},
		{good, "--build-arg a-b=c", 2, "not a valid name"},
		{good, "--storage 1", 2, "disk"},
		{good, "--warm --hugepages", 4, "--hugepages"},
		{good, "--data-disk size=1G", 2, "unknown flag"},
		{good, "-f absent", 3, "absent does not exist"},
	} {
		result := p.Says(c.code, c.words, p.build(c.dockerfile, strings.Fields(c.flags)...)...)
		if strings.Contains(result.Stderr, "Step ") {
			t.Errorf("the build began before it said %q:\n%s", c.words, result.Stderr)
		}
	}
	p.NoVMLeft()
}

func TestABuildOfSettingsAloneBootsNothing(t *testing.T) {
	t.Parallel()
	p := newIdleProject(t)
	args := p.build("FROM base\nARG N=1\nENV A=$N B=$MISSING\nLABEL kept=file flag=file\n", "--label", "flag=given", "--build-arg", "N=2", "--build-arg", "TYPO=1")
	first := p.Says(0, "--build-arg TYPO is not used", args...)
	if !strings.Contains(first.Stderr, "Dockerfile:3: $MISSING is empty") {
		t.Errorf("the build said %s", first.Stderr)
	}
	p.Prints(strings.TrimSpace(first.Stdout), args...)

	p.OK("image", "tag", "app", "parent")
	if quiet := p.Run(p.build("FROM parent\nENV C=${A}3\n", "--quiet")...); quiet.Stderr != "" || quiet.Code != 0 {
		t.Errorf("a quiet build gave %+v", quiet)
	}
	config := harness.JSON[image.View](p.Host, "image", "inspect", "app").Config
	if !maps.Equal(config.Defaults.Env, map[string]string{"A": "2", "C": "23"}) ||
		!maps.Equal(config.Labels, map[string]string{"kept": "file", "flag": "given"}) || len(config.History) != 4 {
		t.Errorf("the config is %+v", config)
	}
}
