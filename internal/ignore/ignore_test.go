package ignore

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// files maps names to contents.
type files map[string]string

func empty(names ...string) files {
	made := files{}
	for _, name := range names {
		made[name] = ""
	}
	return made
}

func (f files) writeTo(t *testing.T, top string) string {
	t.Helper()
	for name, content := range f {
		check(t, os.MkdirAll(filepath.Dir(filepath.Join(top, name)), 0o755))
		check(t, os.WriteFile(filepath.Join(top, name), []byte(content), 0o644))
	}
	return top
}

// runGit runs git without the user's own configuration.
func runGit(t *testing.T, folder string, args ...string) string {
	t.Helper()
	cmd := exec.Command("git", append([]string{"-c", "user.name=test", "-c", "user.email=test@localhost"}, args...)...)
	cmd.Dir = folder
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1"}
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("git %q: %v", args, err)
	}
	return string(output)
}

func newWorkTree(t *testing.T) string {
	t.Helper()
	top := t.TempDir()
	runGit(t, top, "init", "-q")
	return top
}

// kept returns the names of all but folders that a walk visits, and its warnings.
func kept(t *testing.T, rules Rules, folder string) (names []string, warnings string) {
	t.Helper()
	ctx := event.With(t.Context(), func(e event.Event) { warnings += e.Message + "\n" })
	check(t, rules.Walk(ctx, folder, func(name, _ string, info fs.FileInfo) error {
		if !info.IsDir() {
			names = append(names, name)
		}
		return nil
	}))
	slices.Sort(names)
	return names, warnings
}

func expectKept(t *testing.T, rules Rules, folder string, want ...string) (warnings string) {
	t.Helper()
	got, warnings := kept(t, rules, folder)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		t.Errorf("%+v keeps %q of %s, want %q", rules, got, folder, want)
	}
	return warnings
}

func expectSameAsGit(t *testing.T, folder string) (warnings string) {
	t.Helper()
	list := runGit(t, folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
	return expectKept(t, Rules{Git: true}, folder, strings.FieldsFunc(list, func(r rune) bool { return r == 0 })...)
}

func TestGitIgnoresTheSameFiles(t *testing.T) {
	top := newWorkTree(t)
	files{
		".git/info/exclude": "*.local\n",
		".gitignore":        "\ufeff*.o\r\n# a comment\r\n/top.txt\r\nbuild/\r\n!keep.o\r\nspace\\ \r\ntrailing   \r\n\\#hash\r\ndocs/**/*.pdf\r\nvendor\r\n!wanted.local",
		"app/.gitignore":    "!*.o\n/only-here\n!build/\n*.[ch]~\n",
		"all/.gitignore":    "*\n!*/\n!*.swift\n",
		"rules":             "*\n",
	}.writeTo(t, top)
	empty("a.o", "keep.o", "top.txt", "sub/top.txt", "build/x", "build/keep.o", "sub/build", "space ", "space", "trailing", "#hash",
		"docs/a.pdf", "docs/b/c/d.pdf", "docs/e.md", "a.local", "wanted.local", "app/b.o", "app/only-here", "app/deep/only-here", "app/deep/top.txt",
		"app/build/y", "app/deep/a.c~", "app/deep/a.local", "all/x/a.swift", "all/x/a.txt", "vendor/lib/forced.a", "vendor/lib/other.a", "linked/é").writeTo(t, top)
	check(t, os.Symlink("../rules", top+"/linked/.gitignore"))
	check(t, os.Symlink("../app", top+"/docs/build")) // a link to a folder is no folder
	runGit(t, top, "add", "--force", "vendor/lib/forced.a", "a.o")

	if warnings := expectSameAsGit(t, top); !strings.Contains(warnings, "linked/.gitignore has no effect") {
		t.Errorf("the warnings are %q", warnings)
	}
	expectSameAsGit(t, top+"/app/deep")
	t.Chdir(top + "/docs/build")
	expectSameAsGit(t, "deep")

	runGit(t, top, "commit", "-qm", "first")
	linked := t.TempDir()
	runGit(t, top, "worktree", "add", "-q", linked)
	expectSameAsGit(t, empty("b.local", "b.txt").writeTo(t, linked))
}

func TestGitAgreesOnRandomRules(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	top := newWorkTree(t)
	folders := []string{".", "a", "b", "a/a", "a/b", "b/ab", "a/b/a"}
	for round := range 100 {
		tree := files{}
		for _, folder := range folders {
			var rules strings.Builder
			rules.WriteString(pick("", "", "\ufeff"))
			for range random.IntN(4) {
				rules.WriteString(pick("", "", "!") + pick("", "", "/", "**/", "*/", "a/", "a/**/", "b/"))
				rules.WriteString(pick("a", "b", "*", "**", "?", "a*", "*.o", "x.[co]", "[!a]*", "x.o"))
				rules.WriteString(pick("", "", "/", "/*", "/**", " ") + pick("\n", "\r\n"))
			}
			tree[folder+"/.gitignore"] = rules.String()
			tree[folder+"/x.o"] = ""
			tree[folder+"/x.c"] = ""
		}
		tree.writeTo(t, filepath.Join(top, fmt.Sprint(round)))
	}
	expectSameAsGit(t, top)
}

func TestWhereGitHasNoSay(t *testing.T) {
	git := Rules{Git: true}
	plain := files{".gitignore": "*.o\n", "a.o": "", "sub/b.o": "", "c": ""}.writeTo(t, t.TempDir())
	expectKept(t, git, plain, ".gitignore", "c")

	top := files{".gitignore": "cache/\n*.o\n", "cache/a.o": "", "module/a.o": "", "module/b.c": "", "module/.gitignore": "*.c\n"}.writeTo(t, newWorkTree(t))
	runGit(t, top+"/module", "init", "-q")
	expectKept(t, git, top, ".gitignore", "module/.gitignore", "module/a.o")
	expectKept(t, git, top+"/cache", "a.o") // named by the user
	expectKept(t, Rules{Git: true, Exclude: []string{"!cache", "module"}}, top, ".gitignore", "cache/a.o")

	t.Setenv("PATH", "")
	if warnings := expectKept(t, git, top+"/module", ".gitignore", "a.o"); !strings.Contains(warnings, "cannot ask git") {
		t.Errorf("without git the warnings are %q", warnings)
	}
}

func TestAWorkTreeRunsNoProgramOfItsOwn(t *testing.T) {
	top := empty("a").writeTo(t, newWorkTree(t))
	runGit(t, top, "add", "a")
	runGit(t, top, "config", "core.fsmonitor", "touch ran; false")
	expectKept(t, Rules{Git: true}, top, "a")
	if _, err := os.Stat(top + "/ran"); err == nil {
		t.Error("the monitor ran")
	}
}

func TestRulesThatGitCannotReadGetAWarning(t *testing.T) {
	for rules, want := range map[string]string{"\xff\xfea\x00\n\x00": "not UTF-8", "a\rb\r": "end in CR", "b\n[a\n": "line 2 of"} {
		top := files{".gitignore": rules, "a": ""}.writeTo(t, newWorkTree(t))
		if warnings := expectSameAsGit(t, top); !strings.Contains(warnings, want) {
			t.Errorf("the warnings for %q are %q", rules, warnings)
		}
	}
}

func TestExclude(t *testing.T) {
	top := files{".gitignore": "*\n"}.writeTo(t, t.TempDir())
	empty("a.o", "keep.o", "#x", "build/a", "sub/build/a", "sub/b.o", "sub/cache", "cache/a").writeTo(t, top)
	rules := Rules{Exclude: []string{"*.o", "!keep.o", "./build", "#x", "cache/"}}
	expectKept(t, rules, top, ".gitignore", "keep.o", "sub/build/a", "sub/cache")
	for _, pattern := range []string{"", " ", "a\nb", "[a", "!", "/"} {
		if err := (Rules{Exclude: []string{pattern}}).Check(); fault.KindOf(err) != fault.Invalid {
			t.Errorf("%q gave %v", pattern, err)
		}
	}
}
