package gitlab

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"cocoon-macos/internal/fault"
)

// Contract is what gitlab-runner tells every stage through its environment.
type Contract struct {
	JobFile string

	buildFailure  int
	systemFailure int
	exitCodeFile  string // older releases of gitlab-runner have none
}

// ReadContract reads this process's environment.
func ReadContract() (Contract, error) {
	buildFailure, buildErr := strconv.Atoi(os.Getenv("BUILD_FAILURE_EXIT_CODE"))
	systemFailure, systemErr := strconv.Atoi(os.Getenv("SYSTEM_FAILURE_EXIT_CODE"))
	jobFile := os.Getenv("JOB_RESPONSE_FILE")
	if buildErr != nil || systemErr != nil || jobFile == "" {
		return Contract{}, fault.Invalid.Errorf("this command is for gitlab-runner to call, which sets JOB_RESPONSE_FILE, " +
			"BUILD_FAILURE_EXIT_CODE and SYSTEM_FAILURE_EXIT_CODE; see `cocoon-macos runner gitlab --help`")
	}
	return Contract{JobFile: jobFile, buildFailure: buildFailure, systemFailure: systemFailure, exitCodeFile: os.Getenv("BUILD_EXIT_CODE_FILE")}, nil
}

// DropJobVariables takes the job's variables out of this process's environment. They hold its secrets,
// which QEMU and the other helper processes would inherit.
func DropJobVariables() error {
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if !strings.HasPrefix(name, "CUSTOM_ENV_") {
			continue
		}
		if err := os.Unsetenv(name); err != nil {
			return err
		}
	}
	return nil
}

// jobError is a failure that the job has caused, and that another try would not mend.
type jobError struct{ error }

func (e jobError) Unwrap() error { return e.error }

// ExitCode returns the code with which a stage reports a failure.
func (c Contract) ExitCode(failure error) int {
	if _, ok := errors.AsType[jobError](failure); ok {
		return c.buildFailure
	}
	return c.systemFailure
}

// ScriptFailed hands a script's exit code to gitlab-runner, and returns the code with which the stage must exit.
func (c Contract) ScriptFailed(code int) (int, error) {
	if c.exitCodeFile == "" {
		return c.buildFailure, nil
	}
	if err := os.WriteFile(c.exitCodeFile, []byte(strconv.Itoa(code)), 0o600); err != nil {
		return c.buildFailure, fmt.Errorf("cannot hand the script's exit code %d to gitlab-runner: %w", code, err)
	}
	return c.buildFailure, nil
}
