package guest

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/wait"
)

// Nothing in this file has been run on macOS.

const (
	desktopPollInterval = time.Second
	// desktopNoticeDelay is how long a wait for the desktop goes unmentioned.
	desktopNoticeDelay = 5 * time.Second
	// consoleTimeout bounds the look at the console in a guest that does not answer.
	consoleTimeout = 2 * time.Minute

	setupAssistantUser = "_mbsetupuser"
)

// consoleScript prints who owns the console, their uid, and whether Setup Assistant runs.
// The assistant's panes of a first login run as the user, so the owner alone does not show them.
const consoleScript = `user=$(stat -f %Su /dev/console) && uid=$(id -u "$user") || exit
if pgrep -x "Setup Assistant" >/dev/null 2>&1; then assistant=true; else assistant=false; fi
echo "$user $uid $assistant"`

// console is who has the guest's screen.
type console struct {
	user        string
	uid         int
	inAssistant bool
}

// hasLogin is false for the system's own accounts, which own the login window and a new Mac's Setup Assistant.
func (c console) hasLogin() bool { return c.user != "root" && !strings.HasPrefix(c.user, "_") }

// errNoDesktop says what the screen shows in place of a desktop.
func (c console) errNoDesktop() error {
	if c.inAssistant || c.user == setupAssistantUser {
		return fault.Conflict.Errorf("the guest's screen is at Setup Assistant; click through it first")
	}
	return fault.Conflict.Errorf("nobody is logged in at the guest's screen; log in there, or turn on automatic login")
}

func (c *Client) console(ctx context.Context) (console, error) {
	var reply replyBuffer
	err := wait.Within(ctx, consoleTimeout, "the guest did not answer", func(ctx context.Context) error {
		return c.runTask(ctx, task{script: consoleScript, stdout: &reply})
	})
	if err != nil {
		return console{}, fmt.Errorf("cannot tell who is at the guest's desktop: %w", err)
	}
	var found console
	if _, err := fmt.Sscanf(string(reply.text), "%s %d %t\n", &found.user, &found.uid, &found.inAssistant); err != nil {
		return console{}, fmt.Errorf("cannot tell who is at the guest's desktop: it answered %.80q", reply.text)
	}
	return found, nil
}

// AwaitDesktop returns once a user is logged in at the screen, and past Setup Assistant.
// If ctx ends first, the error says what the screen was at.
func (c *Client) AwaitDesktop(ctx context.Context) error {
	notice := time.AfterFunc(desktopNoticeDelay, func() { event.Noticef(ctx, "waiting for a login at the guest's screen") })
	defer notice.Stop()
	var lastSeen error
	for {
		found, err := c.console(ctx)
		switch {
		case err != nil && ctx.Err() != nil && lastSeen != nil:
			return lastSeen
		case err != nil:
			return err
		case found.hasLogin() && !found.inAssistant:
			return nil
		}
		lastSeen = found.errNoDesktop()
		if wait.Sleep(ctx, desktopPollInterval) != nil {
			return lastSeen
		}
	}
}

// desktopScript is for root. It restarts the startup protocol in the desktop's session.
// launchctl changes the session but not the user, so sudo does that, and starts the user's own login shell.
func (c Command) desktopScript() string {
	inSession := "exec launchctl asuser " + strconv.Itoa(c.console.uid)
	if c.Sudo {
		return inSession + " /bin/sh -c " + Quote(readScript)
	}
	return "cd /; " + inSession + " sudo -H -u " + Quote(c.console.user) + ` /bin/sh -c 'cd; exec "$SHELL" -c "$1"' sh ` + Quote(c.loginShell())
}
