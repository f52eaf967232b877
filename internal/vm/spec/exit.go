package spec

import "cocoon-macos/internal/supervisor"

// Exit is how a VM's run ended. The fronts know it by this name, since they do not import the supervisor.
type Exit = supervisor.Exit

// ExitReasons lists every reason that an Exit can have.
func ExitReasons() []supervisor.Reason {
	return []supervisor.Reason{
		supervisor.Shutdown, supervisor.Reboot, supervisor.Killed, supervisor.Crash,
		supervisor.Failed, supervisor.Suspended, supervisor.Unknown,
	}
}
