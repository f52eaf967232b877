package mounts

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"cocoon-macos/test/harness"
)

func TestTheKernelsClient(t *testing.T) {
	t.Parallel()
	// One server runs as another user, who could not reach the folder for the race detector's reports.
	newSharing(t, harness.New(t).Plain(), "--offline").runSteps(t, []step{
		{"owners, modes, times and links", attributes},
		{"rename over an open file", renameOverAnOpenFile},
		{"nothing outside", nothingOutside},
		{"read-only", readOnly},
		{"git", git},
		{"make", parallelMake},
		{"rsync", rsync},
		{"a large folder", largeFolder},
	})
}

func attributes(t *testing.T, s sharing) {
	s.sees("cocoon hello\ntaken", `cd src; echo $(stat -c %U greeting) $(cat greeting)
		echo one >made; chmod 751 made; touch -d @1500000000 made; ln made hard; ln -s made soft
		set -C; echo first >lock; echo second 2>/dev/null >lock || echo taken`)
	s.holds("soft", "one")
	s.holds("lock", "first")
	want := fmt.Sprint(os.Getuid(), " 751 1500000000 2")
	if got := harness.Tool(t, "stat", "-c", "%u %a %Y %h", s.path("hard")); got != want {
		t.Errorf("on the host the file has the owner, mode, time and links %s, want %s", got, want)
	}
}

func renameOverAnOpenFile(_ *testing.T, s sharing) {
	s.sees("old\nnew", "cd src; echo old >target; echo new >next; exec 3<target; mv next target; cat <&3; cat target")
	s.holds("target", "new")
}

func nothingOutside(t *testing.T, s sharing) {
	outside := filepath.Join(t.TempDir(), "outside")
	harness.Check(t, os.WriteFile(outside, []byte("the host's own"), 0o644))
	harness.Check(t, os.Symlink(outside, s.path("link")))
	s.Says(1, "No such file", "vm", "exec", "mac", "--", "cat", "src/link")
	s.Says(1, "not", "vm", "exec", "--sudo", "mac", "--", "sh", "-c", "cd ~cocoon/src; touch setuid; chmod 4755 setuid; mknod device c 1 3")
	if mode := harness.Must[os.FileInfo](t)(os.Stat(s.path("setuid"))).Mode(); mode&os.ModeSetuid != 0 {
		t.Errorf("the guest made a file with the mode %s", mode)
	}
	if _, err := os.Lstat(s.path("device")); err == nil {
		t.Error("the guest made a device")
	}
	status := harness.Tool(t, "cat", fmt.Sprintf("/proc/%d/status", s.servers()[0].Process.PID))
	for _, line := range []string{"CapPrm:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"} {
		if !strings.Contains(status, line) {
			t.Errorf("the server's status lacks %q", line)
		}
	}
}

// As root, the test gives this folder to another user, whose files the guest must still read.
func readOnly(t *testing.T, s sharing) {
	other := sharing{s.Host, t.TempDir()}
	other.write("file", "fixed")
	harness.Check(t, syscall.Chmod(other.folder, 0o700))
	if os.Getuid() == 0 {
		harness.Tool(t, "chown", "-R", "1234:1234", other.folder)
	}
	s.OK("vm", "mount", "mac", other.folder+":/Volumes/it's fixed:ro")
	s.sees("fixed", `cat "/Volumes/it's fixed/file"`)
	// The guest's own option is not what protects the folder.
	s.Says(1, "Permission denied", "vm", "exec", "--sudo", "mac", "--", "sh", "-c",
		`cd "/Volumes/it's fixed" && mount -o remount,rw "$PWD" && mount | grep -v read-only | grep -q fixed || exit 9; echo changed >file`)
	other.holds("file", "fixed")
	s.OK("vm", "unmount", "mac", "/Volumes/it's fixed")
}

func git(t *testing.T, s sharing) {
	const author = "-c user.name=Test -c user.email=test@example.com"
	for i := range 20 {
		s.write(fmt.Sprintf("origin/%d/%d.txt", i%4, i), strings.Repeat(fmt.Sprintln(i), 500))
	}
	harness.Tool(t, "sh", "-ec", `cd "$0"; git init -q; git add .; git `+author+` commit -qm first`, s.path("origin"))
	s.sees("", `cd src; git clone -q --no-local origin clone; cd clone; echo more >>0/0.txt; rm 1/1.txt
		git `+author+` commit -qam second; git fsck --strict; git status --short`)
	if got := harness.Tool(t, "sh", "-ec", `cd "$0"; git fsck --strict; git status --short; git log --format=%s`, s.path("clone")); got != "second\nfirst" {
		t.Errorf("the host's git says %q", got)
	}
}

func parallelMake(_ *testing.T, s sharing) {
	var parts []string
	for i := range 16 {
		parts = append(parts, fmt.Sprintf("%02d", i))
		s.write("build/"+parts[i]+".in", parts[i])
	}
	s.write("build/Makefile", "all: $(patsubst %.in,%.out,$(sort $(wildcard *.in)))\n\tcat $^ >$@\n%.out: %.in\n\tcat $< >$@.tmp && mv $@.tmp $@\n")
	s.sees("", "cd src/build; make -s -j8; make -q")
	s.holds("build/all", strings.Join(parts, ""))
}

func rsync(t *testing.T, s sharing) {
	s.write("tree/a/large", strings.Repeat("0123456789", 100_000))
	s.write("tree/a/b/é and space", "small")
	harness.Tool(t, "sh", "-ec", `cd "$0"; ln a/large hard; ln -s a/b soft; chmod 400 a/large; chmod 750 a/b; touch -d @1500000000 hard`, s.path("tree"))
	s.sees("", "rsync -aH src/tree/ tree/; rsync -aH tree/ src/copy/")
	if differences := harness.Tool(t, "rsync", "-aHcni", "--delete", s.path("tree")+"/", s.path("copy")+"/"); differences != "" {
		t.Errorf("the copy differs:\n%s", differences)
	}
}

// BenchmarkMountLargeFolder does this with 100,000.
func largeFolder(_ *testing.T, s sharing) {
	const entries = 3000
	for i := range entries {
		s.write(fmt.Sprint("many/", i), "")
	}
	s.sees(fmt.Sprint(entries, entries), "find src/many -mindepth 1 >list; echo $(wc -l <list) $(sort -u list | wc -l)")
}
