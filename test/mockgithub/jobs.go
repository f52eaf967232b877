package mockgithub

import (
	"crypto/rand"
	"io"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/actions/scaleset"
)

// JITVariable gives a runner its secret.
const JITVariable = "ACTIONS_RUNNER_INPUT_JITCONFIG"

// RunScript is a run.sh for a user-mode guest. Like the real one, it exits with 0 after a failed job, or when it is refused.
// A job's script can call hold, which returns once the test has called Release.
func (s *Server) RunScript() string {
	return `#!/bin/sh
github=http://10.0.2.2:` + s.Port + `/runner/$` + JITVariable + `
hold() { wget -qO /dev/null "$github/hold"; }
job=$(wget -qO - "$github/job") || { echo "GitHub refuses the runner $` + JITVariable + `"; exit 0; }
output=$(eval "$job" 2>&1)
wget -qO /dev/null --post-data "$output." "$github/done/$?"
exit 0
`
}

type runner struct {
	scaleset.RunnerReference
	secret    string
	listening bool
	job       *Job
	reserved  *Job // what it gets in place of the scale set's jobs
}

type stage int

const (
	queued stage = iota
	offered
	assigned
	started
	completed
)

// Job is a job of a workflow.
type Job struct {
	server *Server
	id     int
	name   string
	script string

	stage    stage
	released bool
	progress Progress
}

// Progress is how far a job has come.
type Progress struct {
	Runner  string    // empty until it has started
	Started time.Time // when a runner got it
	Held    time.Time // when its script called hold
	Result  string    // empty until it has ended
	Output  string
}

// Queue adds a job with a script for /bin/sh.
func (s *Server) Queue(name, script string) *Job {
	job := &Job{server: s, name: name, script: script}
	s.change(func() {
		job.id = s.nextID()
		s.jobs = append(s.jobs, job)
	})
	return job
}

// Progress returns how far the job has come.
func (j *Job) Progress() Progress {
	j.server.mu.Lock()
	defer j.server.mu.Unlock()
	return j.progress
}

// Release lets the job's script go on from hold.
func (j *Job) Release() { j.server.change(func() { j.released = true }) }

// End completes the job without its runner, as for one that is cancelled or has been lost.
func (j *Job) End(result string) { j.server.change(func() { j.server.complete(j, result) }) }

func (j *Job) news(kind scaleset.MessageType) scaleset.JobMessageBase {
	return scaleset.JobMessageBase{
		JobMessageType:  scaleset.JobMessageType{MessageType: kind},
		RunnerRequestID: int64(j.id), JobID: strconv.Itoa(j.id), OwnerName: "acme", RepositoryName: "app", JobDisplayName: j.name,
	}
}

func (s *Server) count(stages ...stage) (n int) {
	for _, job := range s.jobs {
		if slices.Contains(stages, job.stage) {
			n++
		}
	}
	return n
}

func (s *Server) statistics() *scaleset.RunnerScaleSetStatistic {
	return &scaleset.RunnerScaleSetStatistic{TotalAssignedJobs: s.count(assigned, started), TotalRunningJobs: s.count(started)}
}

// dispatch gives jobs to the scale set as far as its capacity goes, and then to its idle runners.
func (s *Server) dispatch() {
	for _, job := range s.jobs {
		if job.stage == queued && s.count(offered, assigned, started) < s.capacity {
			s.hand(job)
		}
		idle := slices.IndexFunc(s.runners, func(r *runner) bool { return r.listening && r.job == nil })
		if job.stage == assigned && idle >= 0 {
			s.start(job, s.runners[idle])
		}
	}
}

func (s *Server) hand(job *Job) {
	if !s.Offer {
		s.assign(job)
		return
	}
	job.stage = offered
	send(s, scaleset.JobAvailable{JobMessageBase: job.news(scaleset.MessageTypeJobAvailable)})
}

func (s *Server) acquire(r *http.Request) answer {
	ids := decode[[]int](s, r)
	for _, job := range s.jobs {
		if job.stage == offered && slices.Contains(ids, job.id) {
			s.assign(job)
		}
	}
	return list(ids...)
}

func (s *Server) assign(job *Job) {
	job.stage = assigned
	send(s, scaleset.JobAssigned{JobMessageBase: job.news(scaleset.MessageTypeJobAssigned)})
}

func (s *Server) start(job *Job, r *runner) {
	r.job = job
	job.stage = started
	job.progress.Runner = r.Name
	job.progress.Started = time.Now()
	if job.id == 0 { // it is not the scale set's
		return
	}
	send(s, scaleset.JobStarted{RunnerID: r.ID, RunnerName: r.Name, JobMessageBase: job.news(scaleset.MessageTypeJobStarted)})
}

// complete also removes the job's runner, which was good for only one.
func (s *Server) complete(job *Job, result string) {
	job.stage = completed
	job.progress.Result = result
	s.runners = slices.DeleteFunc(s.runners, func(r *runner) bool { return r.job == job })
	if job.id == 0 {
		return
	}
	send(s, scaleset.JobCompleted{Result: result, RunnerName: job.progress.Runner, JobMessageBase: job.news(scaleset.MessageTypeJobCompleted)})
}

// AddRunnerWithJob registers a runner that the test starts itself, and returns its secret and the job that waits for it.
// The scale set hears of neither.
func (s *Server) AddRunnerWithJob(name, script string) (secret string, job *Job) {
	job = &Job{server: s, script: script}
	s.change(func() {
		added := s.addRunner(name)
		added.reserved = job
		secret = added.secret
	})
	return secret, job
}

func (s *Server) addRunner(name string) *runner {
	added := &runner{RunnerReference: scaleset.RunnerReference{ID: s.nextID(), Name: name}, secret: "jit" + rand.Text()}
	s.runners = append(s.runners, added)
	return added
}

// runnerWhere returns nil if no runner matches.
func (s *Server) runnerWhere(matches func(*runner) bool) *runner {
	if i := slices.IndexFunc(s.runners, matches); i >= 0 {
		return s.runners[i]
	}
	return nil
}

func (s *Server) register(r *http.Request) answer {
	name := decode[scaleset.RunnerScaleSetJitRunnerSetting](s, r).Name
	if s.runnerWhere(func(other *runner) bool { return other.Name == name }) != nil {
		return refusal(http.StatusConflict, "AgentExistsException")
	}
	added := s.addRunner(name)
	return answer{http.StatusOK, scaleset.RunnerScaleSetJitRunnerConfig{Runner: &added.RunnerReference, EncodedJITConfig: added.secret}}
}

func (s *Server) findRunner(r *http.Request) answer {
	found := s.runnerWhere(func(other *runner) bool { return other.Name == r.FormValue("agentName") })
	if found == nil {
		return list[scaleset.RunnerReference]()
	}
	return list(found.RunnerReference)
}

func (s *Server) removeRunner(r *http.Request) answer {
	found := s.runnerWhere(func(other *runner) bool { return strconv.Itoa(other.ID) == r.PathValue("runner") })
	switch {
	case found == nil:
		return refusal(http.StatusNotFound, "AgentNotFoundException")
	case found.job != nil:
		return refusal(http.StatusBadRequest, "JobStillRunningException")
	}
	s.runners = slices.DeleteFunc(s.runners, func(other *runner) bool { return other == found })
	return answer{status: http.StatusNoContent}
}

// caller returns the runner that a request of RunScript is from, or nil.
func (s *Server) caller(r *http.Request) *runner {
	return s.runnerWhere(func(other *runner) bool { return other.secret == r.PathValue("secret") })
}

func (s *Server) takeJob(r *http.Request) answer {
	caller := s.caller(r)
	if caller == nil || caller.job != nil {
		return answer{status: http.StatusGone}
	}
	if caller.reserved != nil {
		s.start(caller.reserved, caller)
	}
	caller.listening = true
	s.await(r, func() bool { return caller.job != nil || s.caller(r) == nil })
	caller.listening = false
	if caller.job == nil {
		return answer{status: http.StatusGone}
	}
	return answer{http.StatusOK, []byte(caller.job.script)}
}

func (s *Server) holdJob(r *http.Request) answer {
	caller := s.caller(r)
	if caller == nil || caller.job == nil {
		return answer{status: http.StatusGone}
	}
	caller.job.progress.Held = time.Now()
	s.await(r, func() bool { return caller.job.released })
	return answer{status: http.StatusOK}
}

func (s *Server) endJob(r *http.Request) answer {
	caller := s.caller(r)
	if caller == nil || caller.job == nil {
		return answer{status: http.StatusGone}
	}
	output, _ := io.ReadAll(r.Body)
	caller.job.progress.Output = string(output[:max(0, len(output)-1)]) // RunScript adds a dot, since wget posts no empty body
	result := "failed"
	if r.PathValue("code") == "0" {
		result = "succeeded"
	}
	s.complete(caller.job, result)
	return answer{status: http.StatusOK}
}
