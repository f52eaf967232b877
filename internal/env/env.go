// Package env names the environment variables that both programs read.
package env

import (
	"cmp"
	"log/slog"
	"os"
	"strings"

	"cocoon-macos/internal/fault"
)

// Variable is the name of an environment variable.
type Variable string

// Each gives the value of an option that the user left out. A front must not make one the option's
// default, since its help text would then print a password.
const (
	Home        Variable = "COCOON_MACOS_HOME"
	Accel       Variable = "COCOON_MACOS_ACCEL"
	OpenCore    Variable = "COCOON_MACOS_OPENCORE"
	SMCKey      Variable = "COCOON_MACOS_OSK"
	SSHUser     Variable = "COCOON_MACOS_SSH_USER"
	SSHPassword Variable = "COCOON_MACOS_SSH_PASSWORD"
	VNCPassword Variable = "COCOON_MACOS_VNC_PASSWORD"

	GitHubToken  Variable = "COCOON_MACOS_GITHUB_TOKEN"
	GitHubAppKey Variable = "COCOON_MACOS_GITHUB_APP_KEY"
)

// RecoveryURL names a mirror of the server from which Apple's recovery images come.
const RecoveryURL Variable = "COCOON_MACOS_RECOVERY_URL"

// GitHubReleaseURL names a mirror of GitHub's description of the latest release of its runner.
const GitHubReleaseURL Variable = "COCOON_MACOS_GITHUB_RELEASE_URL"

const logLevel Variable = "COCOON_MACOS_LOG_LEVEL"

// Get returns the variable's value, or "".
func (v Variable) Get() string { return os.Getenv(string(v)) }

// Secret reports whether the variable is kept from child processes.
func (v Variable) Secret() bool {
	return v == SMCKey || v == SSHPassword || v == VNCPassword || v == GitHubToken || v == GitHubAppKey
}

// LogLevel returns the level from which messages are shown.
func LogLevel() (level slog.Level, err error) {
	name := strings.TrimSuffix(strings.ToLower(strings.TrimSpace(logLevel.Get())), "ing") // "warning" means "warn"
	if level.UnmarshalText([]byte(cmp.Or(name, "info"))) != nil {
		return slog.LevelInfo, fault.Invalid.Errorf("%s must be debug, info, warn or error, not %q", logLevel, logLevel.Get())
	}
	return level, nil
}
