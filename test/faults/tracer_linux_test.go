package faults

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"cocoon-macos/internal/lazy"
	"cocoon-macos/internal/mount"
	"cocoon-macos/internal/process"
	"cocoon-macos/internal/runner/gitlab"
	"cocoon-macos/internal/supervisor"
	"cocoon-macos/internal/usernet"
	"cocoon-macos/internal/vm/finisher"
	"cocoon-macos/test/harness"
)

// tracer runs a command under ptrace, and kills it as it is about to take a chosen step.
// A step is a system call by which any of its threads, or a tool that it waits for, changes
// a file or speaks to another process. QEMU, the helpers beside it, a finisher and a watcher are not traced.
type tracer struct {
	killAt        int    // the number of the step, from 1; 0 lets the command finish
	killAfter     string // or it is the step that follows the first with these words in it
	together      string // the hidden command of a helper whose steps count too, and which dies with the command
	pauseFinisher bool   // it gets SIGSTOP as it begins

	steps    []string
	children []string        // the arguments and the environment of each
	status   unix.WaitStatus // how the command ended
	finisher process.ID      // if it was paused

	command int
	helper  int
	known   map[int]bool // threads past their first stop
	parked  []int        // threads held at a step until the command is dead
	ended   bool
}

func (tr *tracer) killed() bool { return tr.killAt > 0 && len(tr.steps) == tr.killAt }

// trace runs the binary, which must be killed or exit with code, and returns all that it printed.
func (l *lab) trace(tr *tracer, code int, args []string) string {
	l.TB.Helper()
	output := harness.Must[*os.File](l.TB)(os.Create(filepath.Join(l.home, "output")))
	defer output.Close()
	cmd := l.Command(args...)
	cmd.Stdout, cmd.Stderr = output, output
	harness.Check(l.TB, tr.run(cmd))
	said := harness.Must[[]byte](l.TB)(os.ReadFile(output.Name()))
	l.TB.Cleanup(func() {
		if l.TB.Failed() {
			l.TB.Logf("%q said %q, and its last steps were %q", args, said, tr.steps[max(0, len(tr.steps)-3):])
		}
	})
	if tr.killed() != tr.status.Signaled() || !tr.killed() && tr.status.ExitStatus() != code {
		l.TB.Fatalf("the command ended with the wait status %#x", tr.status)
	}
	return string(said)
}

// run returns once the command and its tools have ended.
func (tr *tracer) run(cmd *exec.Cmd) error {
	runtime.LockOSThread() // the kernel's "tracer" is the thread
	defer runtime.UnlockOSThread()
	cmd.SysProcAttr = &syscall.SysProcAttr{Ptrace: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	defer func() { _ = cmd.Process.Release() }()
	tr.command, tr.known = cmd.Process.Pid, map[int]bool{}
	for {
		var status unix.WaitStatus
		// These flags select this thread's tracees, and leave the test's other children alone.
		switch thread, err := unix.Wait4(-1, &status, unix.WCLONE|unix.WNOTHREAD, nil); {
		case errors.Is(err, unix.ECHILD):
			return nil
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return err
		case status.Stopped():
			tr.stopped(thread, status)
		case thread == tr.command:
			tr.commandEnded(status)
		case thread == tr.helper:
			tr.helper = 0
		}
	}
}

// stopped lets a thread go on. A request fails only if the thread has just been killed.
func (tr *tracer) stopped(thread int, status unix.WaitStatus) {
	const (
		options = unix.PTRACE_O_TRACESYSGOOD | unix.PTRACE_O_TRACECLONE | unix.PTRACE_O_TRACEFORK |
			unix.PTRACE_O_TRACEVFORK | unix.PTRACE_O_TRACEEXEC | unix.PTRACE_O_EXITKILL
		systemCall = unix.SIGTRAP | 0x80
	)
	var deliver unix.Signal
	switch signal := status.StopSignal(); {
	case !tr.known[thread] && (signal == unix.SIGSTOP || thread == tr.command):
		tr.known[thread] = true
		_ = unix.PtraceSetOptions(thread, options)
	case signal == systemCall:
		if !tr.mayProceed(thread) {
			tr.parked = append(tr.parked, thread)
			return
		}
	case status.TrapCause() == unix.PTRACE_EVENT_EXEC && !tr.follows(thread):
		_ = unix.PtraceDetach(thread)
		return
	case signal != unix.SIGTRAP:
		deliver = signal
	}
	_ = unix.PtraceSyscall(thread, int(deliver))
}

func (tr *tracer) mayProceed(thread int) bool {
	step := describeStep(thread)
	if step == "" || tr.ended {
		return true
	}
	if !tr.killed() {
		tr.steps = append(tr.steps, step)
		if tr.killed() {
			tr.killHelper()
			_ = unix.Kill(tr.command, unix.SIGKILL)
		} else if tr.killAfter != "" && strings.Contains(step, tr.killAfter) {
			tr.killAt = len(tr.steps) + 1
		}
	}
	return !tr.killed()
}

func (tr *tracer) killHelper() {
	if tr.helper != 0 {
		_ = unix.Kill(tr.helper, unix.SIGKILL)
	}
}

// commandEnded frees the parked threads: a tool that has not died with the command goes on.
func (tr *tracer) commandEnded(status unix.WaitStatus) {
	tr.status, tr.ended = status, true
	tr.killHelper()
	for _, thread := range tr.parked {
		_ = unix.PtraceSyscall(thread, 0)
	}
}

// follows decides about a child that has just become another program.
func (tr *tracer) follows(pid int) bool {
	tr.children = append(tr.children, invocation(pid))
	args := strings.Split(tr.children[len(tr.children)-1]+"\x00", "\x00")
	if args[1] == supervisor.Command || args[1] == lazy.Command {
		if args[1] == tr.together && !tr.killed() {
			tr.helper = pid
		}
		return tr.helper == pid
	}
	if slices.Contains(args, gitlab.WatchCommand) {
		return false
	}
	if args[1] == finisher.Command && tr.pauseFinisher {
		tr.finisher, _ = process.Identify(pid)
		_ = tr.finisher.Signal(unix.SIGSTOP)
	}
	outliveTheCommand := []string{finisher.Command, usernet.Command, mount.Command, supervisor.RemountCommand}
	return filepath.Base(args[0]) != process.QEMU.Name && !slices.Contains(outliveTheCommand, args[1])
}

// invocation returns a process's arguments and environment, each ended by a NUL.
func invocation(pid int) string {
	args, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	environment, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
	return string(args) + string(environment)
}

// syscallInfo is the kernel's struct ptrace_syscall_info.
type syscallInfo struct {
	op     uint8
	_      [23]byte
	number uint64
	args   [6]uint64
	_      uint64
}

// describeStep words the system call that a thread is entering, or returns "" if that is no step.
func describeStep(thread int) string {
	var call syscallInfo
	_, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(thread), unsafe.Sizeof(call), uintptr(unsafe.Pointer(&call)), 0, 0)
	if errno != 0 || call.op != unix.PTRACE_SYSCALL_INFO_ENTRY {
		return ""
	}
	path := func(arg int) string { return peekString(thread, uintptr(call.args[arg])) }
	onFile := func(verb string) string {
		file, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", thread, call.args[0]))
		if strings.HasPrefix(file, "anon_inode:") { // a runtime waking itself
			return ""
		}
		return verb + " " + file
	}
	switch call.number {
	case unix.SYS_OPENAT:
		if flags := call.args[2]; flags&unix.O_CREAT == 0 {
			return ""
		} else if _, err := os.Lstat(path(1)); err != nil || flags&unix.O_TRUNC != 0 {
			return "create " + path(1)
		}
	case unix.SYS_SYMLINKAT:
		return "link " + path(2)
	case unix.SYS_MKDIRAT:
		return "make the folder " + path(1)
	case unix.SYS_UNLINKAT:
		return "remove " + path(1)
	case unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2, unix.SYS_LINKAT:
		return "move to " + path(3)
	case unix.SYS_FCHMODAT, unix.SYS_FCHMODAT2, unix.SYS_UTIMENSAT:
		return "change the attributes of " + path(1)
	case unix.SYS_EXECVE:
		return "run " + path(0)
	case unix.SYS_KILL, unix.SYS_PIDFD_SEND_SIGNAL:
		return "send a signal"
	case unix.SYS_WRITE, unix.SYS_WRITEV, unix.SYS_PWRITE64, unix.SYS_PWRITEV, unix.SYS_PWRITEV2, unix.SYS_SENDMSG, unix.SYS_SENDTO:
		return onFile("write to")
	case unix.SYS_FTRUNCATE, unix.SYS_FALLOCATE, unix.SYS_FCHMOD, unix.SYS_BIND:
		return onFile("change")
	case unix.SYS_FSYNC, unix.SYS_FDATASYNC:
		return onFile("sync")
	}
	return ""
}

func peekString(thread int, address uintptr) string {
	var text []byte
	for word := make([]byte, 8); !bytes.Contains(text, []byte{0}); text = append(text, word...) {
		if n, _ := unix.PtracePeekData(thread, address+uintptr(len(text)), word); n < len(word) {
			return string(text)
		}
	}
	return string(text[:bytes.IndexByte(text, 0)])
}
