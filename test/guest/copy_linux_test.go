package guest_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/vm/access"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/test/harness"
)

// listTree is a line of shell that gives the same list on the host and in the guest.
const listTree = `find . -exec stat -c '%n %A %Y' {} + | LC_ALL=C sort; find . -type l -exec readlink {} \; | LC_ALL=C sort; find . -type f -exec md5sum {} + | LC_ALL=C sort
	find . -type f -exec stat -c '%n has %h names' {} + | LC_ALL=C sort`

func listOnHost(t *testing.T, folder string) string {
	return harness.Tool(t, "sh", "-c", `cd "$0"; `+listTree, folder)
}

func aBundleSurvives(t *testing.T, h *harness.Host) {
	home := t.TempDir()
	t.Cleanup(func() { harness.Tool(t, "chmod", "-R", "u+w", home) })
	app := filepath.Join(home, "My App.app")
	framework := app + "/Contents/Frameworks/Kit.framework"
	writeFile(t, app+"/Contents/MacOS/My App", noise(300_000), 0o755)
	writeFile(t, framework+"/Versions/A/Kit", "code", 0o444)
	writeFile(t, app+"/Contents/Resources/"+strings.Repeat("long", 40)+"/-é $x*", "", 0o600)
	writeFile(t, app+"/.hidden", "dot", 0o666)
	harness.Check(t, errors.Join(
		os.Symlink("A", framework+"/Versions/Current"), os.Symlink("Versions/Current/Kit", framework+"/Kit"),
		os.Link(framework+"/Versions/A/Kit", app+"/Contents/MacOS/twin"),
		os.Symlink("/nowhere", app+"/dangling"), os.Mkdir(app+"/empty", 0o750), os.Chmod(framework+"/Versions/A", 0o555),
	))
	harness.Tool(t, "find", app, "-exec", "touch", "-h", "-d", "2020-02-02 02:02:02", "{}", "+")
	want := listOnHost(t, app)

	harness.Check(t, os.Mkdir(home+"/back", 0o755))
	for _, round := range []string{"the first copy", "a copy over it"} {
		h.Says(0, "(100%)", "vm", "cp", app, mac+":")
		expect(t, round+" in the guest", h.Shell(mac, "cd 'My App.app'; "+listTree), want)
		h.Says(0, "(100%)", "vm", "cp", mac+":My App.app", home+"/back")
		expect(t, round+" back on the host", listOnHost(t, home+"/back/My App.app"), want)
	}
}

// The tar of macOS takes such a file, or folder, for the attributes of the next one.
func dotUnderscoreFilesSurvive(t *testing.T, h *harness.Host) {
	home := t.TempDir()
	tree := home + "/doubles"
	writeFile(t, tree+"/._photo", "attributes", 0o644)
	writeFile(t, tree+"/photo", "pixels", 0o644)
	writeFile(t, tree+"/._folder/._alone", "no twin", 0o600)
	harness.Check(t, os.Chmod(tree+"/._folder", 0o750))
	harness.Tool(t, "find", tree, "-exec", "touch", "-d", "2020-02-02 02:02:02", "{}", "+")
	want := listOnHost(t, tree)

	h.OK("vm", "cp", tree, mac+":")
	expect(t, "in the guest", h.Shell(mac, "cd doubles; "+listTree), want)
	h.OK("vm", "cp", mac+":doubles", home+"/back")
	expect(t, "back on the host", listOnHost(t, home+"/back"), want)
}

// The mv of macOS takes two links to one file for the same file, as in a second copy of a Python venv.
func aLinkIsCopiedOverItsTwin(t *testing.T, h *harness.Host) {
	tree := t.TempDir() + "/venv"
	harness.Check(t, os.Mkdir(tree, 0o755))
	harness.Check(t, os.Symlink("/bin/sh", tree+"/file"))
	harness.Check(t, os.Symlink("/usr", tree+"/folder"))
	h.OK("vm", "cp", tree, mac+":")
	h.Shell(mac, "ln -sf /usr/bin/sh venv/file")
	h.OK("vm", "cp", tree, mac+":")
	expect(t, "the links", h.Shell(mac, "readlink venv/file; readlink venv/folder"), "/bin/sh\n/usr")
}

func copiesGoWhereCpPutsThem(t *testing.T, h *harness.Host) {
	home := t.TempDir()
	file := writeFile(t, home+"/tree/a:b", "new", 0o644)
	h.Shell(mac, "mkdir -p to/folder/a:b; cd to; echo old >old; echo kept >kept; ln kept twin; mkfifo pipe; chmod 700 .")
	h.OK("vm", "cp", file, mac+":~/to/old")
	h.OK("vm", "cp", home+"/tree/.", mac+":/Users/cocoon/to")
	h.Says(1, "a folder on one side only", "vm", "cp", file, mac+":to/folder")
	h.Says(0, `skipped "pipe"`, "vm", "cp", mac+":to", home+"/renamed")
	expect(t, "the guest's files", harness.Tool(t, "sh", "-c", `cd "$0"; stat -c %a .; ls -A; cat a:b old twin`, home+"/renamed"),
		"700\na:b\nfolder\nkept\nold\ntwin\nnewnewkept")

	archive := h.Run("vm", "cp", mac+":to/old", "-").Stdout
	expect(t, "a tar stream", runWithInput(h, archive, "vm", "cp", "-", mac+":made/here"), harness.Result{})
	h.OK("vm", "cp", mac+":made/here/old", home+"/single")
	expect(t, "its file", readFile(t, home+"/single"), "new")

	harness.Tool(t, "tar", "-czf", home+"/single.tgz", "-C", home, "single")
	expect(t, "a gzip stream", runWithInput(h, readFile(t, home+"/single.tgz"), "vm", "cp", "-", mac+":made"), harness.Result{})
	expect(t, "its file", h.Shell(mac, "cat made/single"), "new")

	h.Says(3, "does not exist in the guest", "vm", "cp", mac+":missing", home)
	h.Says(3, "does not exist on the host", "vm", "cp", home+"/missing", mac+":")
	h.Says(2, "exactly one side", "vm", "cp", mac+":a", mac+":b")
	writeFile(t, home+"/tree/A:B", "", 0o644)
	h.Says(2, "ignores case", "vm", "cp", home+"/tree", mac+":")
}

func aFailedCopyKeepsTheOldFile(t *testing.T, h *harness.Host) {
	home := t.TempDir()
	big := writeFile(t, home+"/good", noise(2<<20), 0o644)
	h.OK(execArgs("--sudo", "sh", "-c", `mkdir /Volumes/small; mount -t tmpfs -o size=1m,mode=777 none /Volumes/small; cd /Volumes/small
		echo old >good; mkdir tree; echo new >tree/good; echo secret >tree/unreadable; chmod 600 tree/unreadable`)...)
	h.Says(1, "the copy failed in the guest", "vm", "cp", big, mac+":/Volumes/small/good")

	// The connection is lost in the middle of the file.
	archive := harness.Tool(t, "tar", "-c", "-C", home, "good")
	cut := h.Command("vm", "cp", "-", mac+":/Volumes/small")
	input := harness.Must[io.WriteCloser](t)(cut.StdinPipe())
	running := h.Start(cut)
	harness.Must[int](t)(io.WriteString(input, archive[:600_000]))
	h.Shell(mac, "until [ -s /Volumes/small/.cocoon-macos-*/files/good ]; do sleep 0.1; done")
	harness.Check(t, running.Process.Kill())
	running.Result()
	expect(t, "the guest's folder", h.Shell(mac, "cd /Volumes/small; while [ -d .cocoon-macos-* ]; do sleep 0.1; done; ls -A; cat good"), "good\ntree\nold")

	before := listOnHost(t, home)
	h.Says(1, "Permission denied", "vm", "cp", mac+":/Volumes/small/tree/.", home)
	_, before, _ = strings.Cut(before, "\n") // the folder's own time has moved
	_, after, _ := strings.Cut(listOnHost(t, home), "\n")
	expect(t, "the host's folder", after, before)
}

// streamsForOtherFronts calls the verbs as a server does: with no host path, several at once.
func streamsForOtherFronts(t *testing.T, h *harness.Host) {
	m := harness.Must[*store.Store](t)(store.Open(h.Dir))
	ctx := t.Context()
	results := make(chan error)
	names := []string{"one", "two words", "-three"}
	for _, name := range names {
		go func() {
			results <- access.WithGuest(ctx, m, mac, guest.Login{}, func(c *guest.Client) error {
				var back bytes.Buffer
				err := errors.Join(c.UploadFile(ctx, strings.NewReader(name), name, 0o640), c.DownloadFile(ctx, name, &back))
				if err == nil && back.String() != name {
					return errors.New(name + " came back as " + back.String())
				}
				return err
			})
		}()
	}
	for range names {
		harness.Check(t, <-results)
	}
	harness.Check(t, access.WithGuest(ctx, m, mac, guest.Login{}, func(c *guest.Client) error {
		broken := io.MultiReader(strings.NewReader("half"), iotest.ErrReader(io.ErrUnexpectedEOF))
		expect(t, "a broken stream", errors.Is(c.UploadFile(ctx, broken, "one", 0o600), io.ErrUnexpectedEOF), true)
		expect(t, "a missing file", fault.KindOf(c.DownloadFile(ctx, "missing", io.Discard)), fault.NotFound)
		return nil
	}))
	left := strings.Fields(h.Shell(mac, "stat -c %a one; cat one; echo; ls -A"))
	if !slices.Equal(left[:2], []string{"640", "one"}) || strings.Contains(strings.Join(left, " "), ".cocoon-macos-") {
		t.Errorf("the guest has %q", left)
	}
}
