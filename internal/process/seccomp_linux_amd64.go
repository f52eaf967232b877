package process

import (
	"fmt"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// forbiddenCalls could run another program, enter or make a namespace, or reach into another process.
var forbiddenCalls = []uint32{
	unix.SYS_EXECVE, unix.SYS_EXECVEAT, unix.SYS_FORK, unix.SYS_VFORK, unix.SYS_CLONE3, unix.SYS_UNSHARE, unix.SYS_SETNS,
	unix.SYS_PTRACE, unix.SYS_PROCESS_VM_READV, unix.SYS_PROCESS_VM_WRITEV, unix.SYS_PIDFD_GETFD, unix.SYS_IO_URING_SETUP, unix.SYS_BPF,
}

// callFilter forbids those calls, the calls of other architectures, and any clone but that of a thread.
func callFilter() []bpf.Instruction {
	const numberOffset, architectureOffset, firstArgumentOffset = 0, 4, 16 // in struct seccomp_data
	const firstX32Call = 1 << 30
	allow := bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW}
	forbid := bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)} // on this error the C library goes from clone3 to clone
	filter := []bpf.Instruction{
		bpf.LoadAbsolute{Off: architectureOffset, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: unix.AUDIT_ARCH_X86_64, SkipTrue: 1},
		forbid,
		bpf.LoadAbsolute{Off: numberOffset, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpLessThan, Val: firstX32Call, SkipTrue: 1},
		forbid,
	}
	for _, call := range forbiddenCalls {
		filter = append(filter, bpf.JumpIf{Cond: bpf.JumpEqual, Val: call, SkipFalse: 1}, forbid)
	}
	return append(
		filter,
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: unix.SYS_CLONE, SkipFalse: 3},
		bpf.LoadAbsolute{Off: firstArgumentOffset, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: unix.CLONE_THREAD, SkipTrue: 1},
		forbid,
		allow,
	)
}

func restrictCalls() error { return addFilter(callFilter()) }

// addFilter puts every thread of this process under a filter, for good.
func addFilter(instructions []bpf.Instruction) error {
	raw, err := bpf.Assemble(instructions)
	if err != nil {
		return err
	}
	var filter []unix.SockFilter
	for _, instruction := range raw {
		filter = append(filter, unix.SockFilter{Code: instruction.Op, Jt: instruction.Jt, Jf: instruction.Jf, K: instruction.K})
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	const allThreads = unix.SECCOMP_FILTER_FLAG_TSYNC | unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, allThreads, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return fmt.Errorf("cannot confine this process with seccomp: %w", errno)
	}
	return nil
}
