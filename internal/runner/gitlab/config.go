package gitlab

import (
	"path"

	"cocoon-macos/internal/env"
	"cocoon-macos/internal/fault"
)

// Folders in the guest that every user may make.
const (
	DefaultBuildsDir = "/var/tmp/builds"
	cacheDir         = "/var/tmp/cache"
)

// Config is the answer of the config stage.
type Config struct {
	BuildsDir         string `json:"builds_dir"`
	CacheDir          string `json:"cache_dir"`
	BuildsDirIsShared bool   `json:"builds_dir_is_shared"`
	Shell             string `json:"shell"`
	Driver            driver `json:"driver"`
	// JobEnv is added to the environment of the later stages, not to the job's.
	JobEnv map[env.Variable]string `json:"job_env,omitempty"`
}

type driver struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}

// NewConfig returns a Config that hands stateDir, unless it is empty, on to the later stages.
func NewConfig(version, buildsDir, stateDir string) (Config, error) {
	if !path.IsAbs(buildsDir) {
		return Config{}, fault.Invalid.Errorf("--builds-dir must be an absolute path in the guest, not %q", buildsDir)
	}
	config := Config{BuildsDir: buildsDir, CacheDir: cacheDir, Shell: "bash", Driver: driver{Name: "cocoon-macos", Version: version}}
	if stateDir == "" {
		return config, nil
	}
	if !path.IsAbs(stateDir) {
		return Config{}, fault.Invalid.Errorf("--state-dir must be an absolute path, not %q, since gitlab-runner runs each job in a temporary folder", stateDir)
	}
	config.JobEnv = map[env.Variable]string{env.Home: stateDir}
	return config, nil
}

// CheckStateDir refuses a later stage's state directory unless the config stage has handed on the same one.
// Otherwise one stage could make a VM that the next does not find.
func CheckStateDir(given string) error {
	if given == "" || path.Clean(given) == path.Clean(env.Home.Get()) {
		return nil
	}
	return fault.Invalid.Errorf("give --state-dir in config_args, from where it reaches every stage")
}
