// Package host finds out what this machine can do. It changes nothing.
package host

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"cocoon-macos/internal/size"
)

// facts reads what the kernel and the distribution say, from a root directory.
type facts struct{ root fs.FS }

func thisHost() facts { return facts{os.DirFS("/")} }

// field returns the first value of a "name: value" file. It stops there, as
// the whole of /proc/cpuinfo is slow to read on a large machine.
func (f facts) field(path, name string) (string, error) {
	file, err := f.root.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	lines := bufio.NewScanner(file)
	for lines.Scan() {
		if key, value, ok := strings.Cut(lines.Text(), ":"); ok && strings.TrimSpace(key) == name {
			return strings.TrimSpace(value), nil
		}
	}
	return "", errors.Join(fmt.Errorf("/%s does not give %s", path, name), lines.Err())
}

// setting returns the content of a one-line file, or "" if there is none.
func (f facts) setting(path string) string {
	text, _ := fs.ReadFile(f.root, path)
	return strings.TrimSpace(string(text))
}

// missingFlags returns those of the wanted CPU features that this CPU lacks.
func (f facts) missingFlags(wanted ...string) []string {
	flags, _ := f.field("proc/cpuinfo", "flags") // a CPU that is no x86 has none
	have := strings.Fields(flags)
	return slices.DeleteFunc(wanted, func(flag string) bool { return slices.Contains(have, flag) })
}

// Memory returns the host's total RAM in bytes.
func Memory() (int64, error) { return thisHost().memory("MemTotal") }

func (f facts) memory(name string) (int64, error) {
	value, err := f.field("proc/meminfo", name)
	if err != nil {
		return 0, err
	}
	kib, err := strconv.ParseInt(strings.TrimSuffix(value, " kB"), 10, 64)
	return kib * size.KiB, err
}
