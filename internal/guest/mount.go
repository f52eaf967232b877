package guest

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"strings"
	"sync"
	"time"

	"cocoon-macos/internal/fault"
)

// The bounds of the steps. An unmount first writes out what the guest has cached.
const (
	mountTimeout   = 2 * time.Minute
	readTimeout    = time.Minute
	unmountTimeout = 10 * time.Minute
)

// ErrBusy marks a folder that cannot be unmounted, since a program uses it.
var ErrBusy = fault.Conflict.Errorf("a program in the guest is using it")

// Mount is an NFS server, and the guest's folder that shows it.
type Mount struct {
	Server   netip.AddrPort
	Export   string // the first name in the path on the server
	Folder   string // absolute, or relative to the home folder
	ReadOnly bool
}

// options are those of macOS's mount_nfs. With both ports given, it asks no portmapper.
// locallocks keeps locks inside the guest. The mount is hard, so a program waits for a server that restarts.
func (m Mount) options() string {
	options := fmt.Sprintf("vers=3,tcp,port=%[1]d,mountport=%[1]d,locallocks,intr,nfc,nobrowse,rsize=65536,wsize=65536,actimeo=1", m.Server.Port())
	if m.ReadOnly {
		options += ",rdonly"
	}
	return options
}

// listedMount matches a line of mount(8) about NFS. Its groups are the server, the export and the folder.
var listedMount = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)^([0-9.]+):/([^/ ]+)/\S* on (.+) \(nfs[,)].*$`)
})

// Mounted returns the absolute folder on which the guest has mounted each export of an NFS server.
func (c *Client) Mounted(ctx context.Context, server netip.Addr) (map[string]string, error) {
	var listing replyBuffer
	if err := c.runBounded(ctx, readTimeout, task{script: "exec mount", stdout: &listing}); err != nil {
		return nil, fmt.Errorf("cannot list the guest's mounts: %w", err)
	}
	return parseMounted(listing.String(), server), nil
}

func parseMounted(listing string, server netip.Addr) map[string]string {
	folders := map[string]string{}
	for _, match := range listedMount().FindAllStringSubmatch(listing, -1) {
		if match[1] == server.String() {
			folders[match[2]] = match[3]
		}
	}
	return folders
}

// mountScript mounts the export $1 on the folder $2, with the options $3. The rest of its path
// names the user who is to own the files. Under sudo that is the user who called it.
// Only the guest knows which paths are one folder, so it refuses one that overlaps another mount, or holds the home folder.
const mountScript = `mkdir -p "$2" && here=$(cd "$2" && pwd -P) || exit
refuse() { echo "$1" >&2; exit 4; }
case $HOME/ in "$here"/*) refuse "it would hide the home folder" ;; esac
mount | while read -r line; do
	case $line in "${1%%:*}":*) ;; *) continue ;; esac
	other=${line#* on }
	other=${other%" (nfs"*}
	case $here/ in "$other"/*) refuse "$other is a mount already" ;; esac
	case $other/ in "$here"/*) refuse "it would hide the mount on $other" ;; esac
done || exit
if [ "$EUID" = 0 ] && [ -n "$SUDO_UID" ]; then owner=$SUDO_UID/$SUDO_GID; else owner=$EUID/$(id -g); fi
exec mount_nfs -o "$3" "$1/owner/$owner" "$2"`

// refusedCode is the exit code of a mountScript that must not be tried again as root.
const refusedCode = 4

// Mount mounts a folder as the user, or as root if the guest does not let the user. It then checks that the user can read it.
func (c *Client) Mount(ctx context.Context, m Mount) error {
	defer noticeIfSlow(ctx, "mount "+m.Folder)()
	mount := task{script: mountScript, args: []string{m.Server.Addr().String() + ":/" + m.Export, pathArgument(m.Folder), m.options()}}
	if err := c.runAsUserOrRoot(ctx, mountTimeout, mount); err != nil {
		if strings.Contains(err.Error(), "Read-only file system") {
			return fmt.Errorf("%w; the system volume of macOS is read-only, so name a folder in the home folder or in /Volumes", err)
		}
		return err
	}
	return c.CheckMount(ctx, m, pathArgument(m.Folder))
}

// ErrOtherMount marks a mount that is not on the wanted folder, or that its server no longer knows.
var ErrOtherMount = errors.New("the guest has another mount in its place")

// checkScript opens the folder $1, and exits with 3 if that is not the folder $2. Listing it could take minutes.
const (
	checkScript    = `{ problem=$( { : <"$1"; } 2>&1 ); } || case $problem in *Stale* | *"No such"*) exit 3 ;; *) echo "${problem##*: }" >&2; exit 1 ;; esac; [ "$1" -ef "$2" ] || exit 3`
	otherMountCode = 3
)

// CheckMount checks that what Mounted found on a folder is the mount m, and that the user can read it.
func (c *Client) CheckMount(ctx context.Context, m Mount, found string) error {
	err := c.runBounded(ctx, readTimeout, task{script: checkScript, args: []string{pathArgument(m.Folder), found}})
	if exitedWith(err, otherMountCode) {
		return ErrOtherMount
	}
	return explainUnreadable(err)
}

// privacyRemedy is for macOS's privacy controls (TCC). They refuse with EPERM, or wait for a click on the desktop.
const privacyRemedy = `macOS keeps SSH sessions from network volumes unless they have Full Disk Access: in the guest's System Settings, ` +
	`open General, Sharing, Remote Login, and turn on "Allow full disk access for remote users"`

func explainUnreadable(err error) error {
	switch {
	case err == nil:
		return nil
	case strings.Contains(err.Error(), "Operation not permitted"), errors.Is(err, errNoAnswer):
		return fmt.Errorf("it is mounted, but cannot be read: %w; %s", err, privacyRemedy)
	}
	return fmt.Errorf("it is mounted, but cannot be read: %w", err)
}

// Unmount unmounts a folder that Mounted returned. The guest first writes out what it has cached of it, even if the error
// is then ErrBusy. With force it unmounts a busy folder too, and writes out nothing.
func (c *Client) Unmount(ctx context.Context, folder string, force bool) error {
	defer noticeIfSlow(ctx, "unmount "+folder)()
	unmount := task{script: `exec umount "$@"`, args: []string{folder}}
	if force {
		unmount.args = []string{"-f", folder}
	}
	err := c.runAsUserOrRoot(ctx, unmountTimeout, unmount)
	if isBusy(err) {
		return ErrBusy
	}
	return err
}

func exitedWith(err error, code int) bool {
	failure, ok := errors.AsType[*taskError](err)
	return ok && failure.code == code
}

func isBusy(err error) bool {
	return isTaskError(err) && strings.Contains(err.Error(), "Resource busy")
}

// runAsUserOrRoot runs a task again as root if it fails. If sudo does not work, the error tells both failures.
func (c *Client) runAsUserOrRoot(ctx context.Context, limit time.Duration, t task) error {
	userErr := c.runBounded(ctx, limit, t)
	if !isTaskError(userErr) || isBusy(userErr) || exitedWith(userErr, refusedCode) {
		return userErr
	}
	t.sudo = true
	err := c.runBounded(ctx, limit, t)
	if err != nil && !isTaskError(err) {
		return fmt.Errorf("%s; as root: %w", userErr.Error(), err)
	}
	return err
}

var errNoAnswer = errors.New("the guest did not answer")

func (c *Client) runBounded(ctx context.Context, limit time.Duration, t task) error {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fault.Timeout.Errorf("%w within %s", errNoAnswer, limit))
	defer cancel()
	return c.runTask(ctx, t)
}

// User returns the account that the client is logged in to.
func (c *Client) User() string { return c.login.User }
