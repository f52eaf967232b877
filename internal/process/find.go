package process

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// Locking returns the processes that hold a flock on the file at path, as far as this user can see them.
// It reads their descriptors, since /proc/locks names whoever took a lock, and not the child that has inherited it.
func Locking(path string) []ID {
	file, err := os.Stat(path)
	if err != nil {
		return nil
	}
	return find(func(folder string) bool {
		descriptors, _ := os.ReadDir(filepath.Join(folder, "fd"))
		for _, fd := range descriptors {
			if !leadsTo(filepath.Join(folder, "fd", fd.Name()), file) {
				continue
			}
			info, _ := os.ReadFile(filepath.Join(folder, "fdinfo", fd.Name()))
			if bytes.Contains(info, []byte("FLOCK")) { // a process that only waits has no such line
				return true
			}
		}
		return false
	})
}

// LoggingTo returns the processes whose standard output and error are both the file at path.
func LoggingTo(path string) []ID {
	file, err := os.Stat(path)
	if err != nil {
		return nil
	}
	return find(func(folder string) bool {
		return leadsTo(filepath.Join(folder, "fd", "1"), file) && leadsTo(filepath.Join(folder, "fd", "2"), file)
	})
}

// find returns the processes whose folder in /proc matches.
func find(matches func(folder string) bool) (found []ID) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		id, err := Identify(pid)
		if err == nil && matches(filepath.Join("/proc", entry.Name())) && id.Alive() {
			found = append(found, id)
		}
	}
	return found
}

// leadsTo compares names first, so that it never touches another process's file on a mount that hangs.
func leadsTo(link string, file os.FileInfo) bool {
	target, err := os.Readlink(link)
	if err != nil || filepath.Base(target) != file.Name() {
		return false
	}
	info, err := os.Stat(link)
	return err == nil && os.SameFile(info, file)
}

var commandWord = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^\w[\w.-]{0,39}$`)
})

// Describe names the process for a message, and says if it is stopped.
// It shows no argument past the first flag, where a secret could be.
func (id ID) Describe() string {
	const maxWords = 3
	line, _ := os.ReadFile("/proc/" + strconv.Itoa(id.PID) + "/cmdline")
	args := strings.Split(string(line), "\x00")
	args[0] = filepath.Base(args[0])
	words := 0
	for words < min(len(args), maxWords) && commandWord().MatchString(args[words]) {
		words++
	}
	text := fmt.Sprintf("process %d", id.PID)
	if words > 0 {
		text += " (" + strings.Join(args[:words], " ") + ")"
	}
	if id.Stopped() {
		text += ", which is stopped until it gets SIGCONT"
	}
	return text
}
