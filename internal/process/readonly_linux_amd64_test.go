package process

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

// A filter lasts for good, so the test runs itself as a child.
func TestARestrictedHelperChangesNoFileAndRunsNothing(t *testing.T) {
	const variable = "COCOON_TEST_RESTRICTED_FILE"
	path := os.Getenv(variable)
	if path == "" {
		path = filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(path, []byte("kept"), 0o600); err != nil {
			t.Fatal(err)
		}
		child := exec.Command(os.Args[0], "-test.run", "^"+t.Name()+"$")
		child.Env = append(os.Environ(), variable+"="+path)
		if output, err := child.CombinedOutput(); err != nil {
			t.Errorf("%v: %s", err, output)
		}
		return
	}

	runtime.LockOSThread()
	if err := errors.Join(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), RestrictSelf(), ForbidFileChanges()); err != nil {
		t.Fatal(err)
	}
	for change, err := range map[string]error{
		"write":    os.WriteFile(path, nil, 0o600),
		"create":   os.WriteFile(path+".new", nil, 0o600),
		"truncate": os.Truncate(path, 0),
		"chmod":    os.Chmod(path, 0o777),
		"link":     os.Symlink(path, path+".link"),
		"rename":   os.Rename(path, path+".moved"),
		"remove":   os.Remove(path),
	} {
		if !errors.Is(err, unix.EROFS) {
			t.Errorf("%s gave %v", change, err)
		}
	}
	if content, err := os.ReadFile(path); string(content) != "kept" {
		t.Errorf("reading gave %q and %v", content, err)
	}
	if err := unix.Exec("/bin/false", []string{"false"}, nil); !errors.Is(err, unix.ENOSYS) {
		t.Errorf("running a program gave %v", err)
	}
}
