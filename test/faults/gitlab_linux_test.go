package faults

import (
	"encoding/json"
	"fmt"
	"testing"

	"cocoon-macos/internal/runner/gitlab"
	"cocoon-macos/test/harness"
)

const gitlabSystemFailure = 2

var gitlabJob = gitlab.Job{ID: 42, Token: "job-token"}

// addGitLabJob gives every command the environment that gitlab-runner gives a stage.
func (k *kit) addGitLabJob(tb testing.TB) {
	tb.Helper()
	k.add(tb, "job.json", harness.Must[[]byte](tb)(json.Marshal(gitlabJob)))
	k.env = append(k.env, "JOB_RESPONSE_FILE="+k.path("job.json"), "BUILD_FAILURE_EXIT_CODE=1", fmt.Sprint("SYSTEM_FAILURE_EXIT_CODE=", gitlabSystemFailure))
}

// gitlabScenarios have no guest, so prepare gives up at the login. Its VM must go wherever it is killed, with no cleanup stage.
// The kills that need a guest are in test/runner/gitlab.
func gitlabScenarios() []scenario {
	vm := gitlabJob.VMName()
	prepare := "runner gitlab prepare --default-image base --wait-timeout 50ms" + tiny
	earlierTry := commands("vm create --name " + vm + tiny + "base")
	return []scenario{
		{name: "gitlab-prepare", command: prepare, code: gitlabSystemFailure},
		{name: "gitlab-prepare-again", prepare: earlierTry, started: vm, command: prepare, stages: []stage{remove(vm)}, code: gitlabSystemFailure},
		{name: "gitlab-cleanup", prepare: earlierTry, started: vm, command: "runner gitlab cleanup", stages: []stage{remove(vm)}},
	}
}
