package ignore

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const gitTimeout = time.Minute

// trackedButIgnored lists the files that git tracks although a rule matches them, as after `git add --force`.
func trackedButIgnored(ctx context.Context, root string) ([]string, error) {
	list, err := git(ctx, root, "ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
	return strings.FieldsFunc(list, func(r rune) bool { return r == 0 }), err
}

// excludeFile returns the path of a work tree's info/exclude. A submodule or a linked work tree has it elsewhere.
func excludeFile(ctx context.Context, root string) string {
	usual := filepath.Join(root, gitFolder, "info", "exclude")
	if info, err := os.Stat(filepath.Join(root, gitFolder)); err != nil || info.IsDir() {
		return usual
	}
	file, err := git(ctx, root, "rev-parse", "--path-format=absolute", "--git-path", "info/exclude")
	if err != nil {
		return usual // the caller has warned that git fails here
	}
	return strings.TrimSuffix(file, "\n")
}

// git returns the output of a git command. A work tree may have come from a guest,
// so the programs that its configuration can name are turned off: the monitor and every transport.
func git(ctx context.Context, root string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, gitTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, "git", append([]string{"-C", root, "-c", "core.fsmonitor="}, args...)...)
	cmd.Env = append(slices.DeleteFunc(os.Environ(), namesRepository), "GIT_ALLOW_PROTOCOL=none")
	output, err := cmd.Output()
	if failure, ok := errors.AsType[*exec.ExitError](err); ok && len(failure.Stderr) > 0 {
		firstLine, _, _ := strings.Cut(string(failure.Stderr), "\n")
		return "", errors.New(firstLine)
	}
	return string(output), err
}

// namesRepository reports whether a variable would point git at another repository, as it does in a hook.
func namesRepository(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return slices.Contains([]string{"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"}, name)
}
