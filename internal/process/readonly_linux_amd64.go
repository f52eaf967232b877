package process

import (
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// fileChanges are the calls that change a file by its name, or its owner and mode by any means.
var fileChanges = []uint32{
	unix.SYS_CREAT, unix.SYS_OPEN, unix.SYS_OPENAT2, unix.SYS_OPEN_BY_HANDLE_AT, unix.SYS_TRUNCATE,
	unix.SYS_RENAME, unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2, unix.SYS_LINK, unix.SYS_LINKAT, unix.SYS_SYMLINK, unix.SYS_SYMLINKAT,
	unix.SYS_UNLINK, unix.SYS_UNLINKAT, unix.SYS_RMDIR, unix.SYS_MKDIR, unix.SYS_MKDIRAT, unix.SYS_MKNOD, unix.SYS_MKNODAT,
	unix.SYS_CHMOD, unix.SYS_FCHMOD, unix.SYS_FCHMODAT, unix.SYS_FCHMODAT2, unix.SYS_CHOWN, unix.SYS_FCHOWN, unix.SYS_LCHOWN, unix.SYS_FCHOWNAT,
	unix.SYS_SETXATTR, unix.SYS_LSETXATTR, unix.SYS_FSETXATTR, unix.SYS_SETXATTRAT,
}

// ForbidFileChanges follows RestrictSelf in a helper that has opened all that it writes. Without capabilities
// root still owns the host's programs, and could gain them back by changing one.
func ForbidFileChanges() error {
	const numberOffset, thirdArgumentOffset = 0, 32 // in struct seccomp_data
	forbid := bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(unix.EROFS)}
	filter := []bpf.Instruction{bpf.LoadAbsolute{Off: numberOffset, Size: 4}}
	for _, call := range fileChanges {
		filter = append(filter, bpf.JumpIf{Cond: bpf.JumpEqual, Val: call, SkipFalse: 1}, forbid)
	}
	return addFilter(append(
		filter,
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: unix.SYS_OPENAT, SkipFalse: 3},
		bpf.LoadAbsolute{Off: thirdArgumentOffset, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: unix.O_WRONLY | unix.O_RDWR | unix.O_CREAT | unix.O_TRUNC, SkipFalse: 1},
		forbid,
		bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW},
	))
}
