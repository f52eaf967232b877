package harness

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// NodeProject returns a new folder with the package.json of test/clients, and with a link to its node_modules.
// A script in the folder can import those packages, and their programs are in node_modules/.bin.
// The test is skipped if they are not installed. Under CI it fails instead.
func NodeProject(tb testing.TB) string {
	tb.Helper()
	source := filepath.Join(Root(tb), "test", "clients")
	installed := filepath.Join(Tool(tb, filepath.Join(Root(tb), "scripts", "tools-dir")), "clients")
	giveUp := tb.Skip
	if os.Getenv("CI") == "true" {
		giveUp = tb.Fatal
	}
	if _, err := exec.LookPath("node"); err != nil {
		giveUp("there is no node on the PATH; run scripts/install clients")
	}
	wanted := Must[[]byte](tb)(os.ReadFile(filepath.Join(source, "package-lock.json")))
	found, err := os.ReadFile(filepath.Join(installed, "package-lock.json"))
	if err != nil || !bytes.Equal(found, wanted) {
		giveUp("the packages of test/clients are missing or out of date; run scripts/install clients")
	}

	project := tb.TempDir()
	Tool(tb, "cp", filepath.Join(source, "package.json"), project)
	Check(tb, os.Symlink(filepath.Join(installed, "node_modules"), filepath.Join(project, "node_modules")))
	return project
}
