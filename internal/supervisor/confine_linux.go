package supervisor

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"cocoon-macos/internal/network"
	"cocoon-macos/internal/qemu"
)

// onDisposableThread runs work on a thread that ends with it, so work may change the thread for good.
func onDisposableThread(work func()) {
	locked := make(chan struct{})
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() {
			// The main thread cannot end, and /proc shows its state as that of the process.
			// Keep it locked until another thread has taken the work.
			onDisposableThread(work)
			runtime.UnlockOSThread()
			close(locked)
			return
		}
		close(locked)
		work()
	}()
	<-locked
}

// confineThread leaves the calling thread as a child should inherit it: in dir, in the
// VM's namespace, with no capability and no way to gain one, even as root.
// A child that changesUser keeps the two capabilities for that step, and loses them by it.
func confineThread(dir string, net network.Attachment, changesUser bool) error {
	if err := unix.Unshare(unix.CLONE_FS); err != nil && !errors.Is(err, unix.EPERM) {
		return err // where a container forbids it, the whole process moves instead
	}
	if err := unix.Chdir(dir); err != nil {
		return err
	}
	if err := net.Enter(); err != nil {
		return err
	}
	// These two steps need CAP_SETPCAP. Without it the last two still leave nothing to use or gain.
	const noRoot, noRootLocked = 1 << 0, 1 << 1
	_ = unix.Prctl(unix.PR_SET_SECUREBITS, noRoot|noRootLocked, 0, 0, 0)
	for capability := uintptr(0); unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0) == nil; {
		capability++
	}
	var kept [2]unix.CapUserData
	if changesUser {
		kept[0].Permitted = 1<<unix.CAP_SETUID | 1<<unix.CAP_SETGID
		kept[0].Effective = kept[0].Permitted
	}
	if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &kept[0]); err != nil {
		return fmt.Errorf("drop capabilities: %w", err)
	}
	return unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
}

// secretFile returns a file that holds text and is never on a disk.
func secretFile(text string) (*os.File, error) {
	file, err := qemu.MemoryFile("secret")
	if err != nil {
		return nil, fmt.Errorf("cannot pass a secret to QEMU: %w", err)
	}
	_, err = file.WriteString(text)
	return file, err
}
