package guest_test

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"cocoon-macos/test/harness"
)

// listNames is a line of shell that names all but the folders.
const listNames = `find . ! -type d | LC_ALL=C sort | tr '\n' ' '`

func namesOnHost(t *testing.T, folder string) string {
	return strings.TrimSpace(harness.Tool(t, "sh", "-c", `cd "$0"; `+listNames, folder))
}

func globsPickFiles(t *testing.T, h *harness.Host) {
	home := t.TempDir()
	h.Shell(mac, `mkdir -p globs/unit/deep globs/run.xml globs/locked; cd globs
		touch a.xml b.txt ./-C.xml @c.xml '$(id) d.xml' unit/deep/e.xml unit/f.txt run.xml/inside '[ab].txt'; echo odd >'new
line.xml'; ln -s a.xml link.xml; chmod 0 locked`)
	writeFile(t, home+"/art/unit/old", "", 0o644)
	harness.Check(t, os.Chmod(home+"/art/unit", 0o750))
	h.Says(0, "could not search everywhere", "vm", "cp", mac+":globs/**/*.xml", home+"/art")
	expect(t, "the matches", namesOnHost(t, home+"/art"),
		"./$(id) d.xml ./-C.xml ./@c.xml ./a.xml ./link.xml ./new ./run.xml/inside ./unit/deep/e.xml ./unit/old line.xml")
	expect(t, "a folder that was there", harness.Must[os.FileInfo](t)(os.Stat(home+"/art/unit")).Mode().Perm(), 0o750)

	h.Says(3, "nothing in the guest matches", "vm", "cp", "--parents", mac+":globs/*.crash", mac+":globs/[ab].txt", home+"/literal")
	expect(t, "a path that exists is no glob", namesOnHost(t, home+"/literal"), "./[ab].txt")
}

func severalSourcesAsRoot(t *testing.T, h *harness.Host) {
	home := t.TempDir()
	file := writeFile(t, home+"/secret", "text", 0o600)
	writeFile(t, home+"/tree/a.c", "", 0o644)
	writeFile(t, home+"/tree/a.o", "", 0o644)
	const to = "/etc/several/made"
	h.Says(2, "make it with --parents", "vm", "cp", file, home+"/tree", mac+":"+to)
	h.Says(2, "would get the same name", "vm", "cp", file, writeFile(t, home+"/other/Secret", "", 0o644), mac+":")
	h.Says(0, "skipped a copy", "vm", "cp", "--sudo", "--parents", "--ignore-missing", "--exclude", "*.o", file, home+"/absent", home+"/tree", mac+":"+to)
	expect(t, "in the guest", h.Shell(mac, "cd "+to+"; stat -c %u secret; "+listNames+"; echo ."), "0\n./secret ./tree/a.c .")

	h.OK("vm", "cp", "--sudo", "--parents", mac+":"+to+"/secret", home+"/back/here/")
	expect(t, "root's file", readFile(t, home+"/back/here/secret"), "text")

	h.Says(2, "one VM at a time", "vm", "cp", mac+":a", "other:b", home)
	h.Says(2, "takes one source", "vm", "cp", "-", file, mac+":")
	h.Says(2, "only the host's folders", "vm", "cp", "--gitignore", mac+":a", home)
	h.Says(2, `--exclude "[a" is not a valid pattern`, "vm", "cp", "--exclude", "[a", file, mac+":")
}

func aCommandGetsItsGrace(t *testing.T, h *harness.Host) {
	// The handler outlasts the default grace. The test would time out if the whole hour were waited.
	const script = `trap 'sleep 3; echo cleaned >graceful; exit' TERM; echo started; while :; do sleep 1; done`
	running, _ := startUntilLine(t, h, execArgs("--grace", "1h", "sh", "-c", script)...)
	harness.Check(t, running.Process.Signal(syscall.SIGTERM))
	expect(t, "the exit code", running.Result().Code, 143)
	expect(t, "the handler's work", h.Shell(mac, "cat graceful; ps | grep 'sleep 360[0]' || :"), "cleaned")
	h.Says(125, "--grace must be", execArgs("--grace", "2h", "true")...)
}

func TestAJobsFilesAndItsKeptVM(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.SuspendedClone(mac)
	project := t.TempDir()
	writeFile(t, project+"/.gitignore", "build/\r\n", 0o644)
	for _, name := range []string{"main.c", "notes.md", "build/main.o"} {
		writeFile(t, project+"/"+name, "", 0o644)
	}
	out := t.TempDir()
	job := func(script string, flags ...string) []string {
		return slices.Concat([]string{"vm", "clone", "--rm", "--keep-on-failure", "--warm", "--name", "job", mac}, flags, []string{"--", "sh", "-c", script})
	}

	got := h.Says(0, `skipped a copy: "crash.log" does not exist in the guest`, job("cd src; "+listNames+"; mkdir -p out/unit; touch out/unit/a.xml out/b.txt",
		"--copy-in", project+":src", "--gitignore", "--exclude", "*.md", "--copy-in", project+"/cache:cache", "--ignore-missing",
		"--copy-out", "src/out/**/*.xml:"+out+"/art", "--copy-out", "crash.log:"+out+"/crash.log")...)
	expect(t, "what came in", got.Stdout, "./.gitignore ./main.c ")
	expect(t, "what came out", namesOnHost(t, out), "./art/unit/a.xml")
	expect(t, "the VMs after a success", strings.Join(h.Files("machines"), " "), mac)

	h.Says(3, "enter it with `vm ssh job`", job("echo evidence >log; exit 3")...)
	h.OK("gc")
	expect(t, "the kept VM's file", h.Shell("job", "cat log"), "evidence")
	h.OK("vm", "rm", "job", mac)
	h.NoVMLeft()
}
