// Package gitlab is a custom executor for gitlab-runner, which calls it once for each stage of a job.
//
// A job can set any CUSTOM_ENV_ variable, so none is read. All that is known of a job comes from its file.
package gitlab

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/userfile"
)

const (
	maxJobFile = 64 * size.MiB
	// maxImageText is above the longest image name, and bounds what variables can expand to.
	maxImageText = 1024
	// defaultTimeout is for a job whose file names none.
	defaultTimeout = 2 * time.Hour
	maxTimeout     = 365 * 24 * time.Hour
)

// Job is what the executor uses of the job's file.
type Job struct {
	ID    int64  `json:"id"`
	Token string `json:"token"`
	Info  struct {
		Name        string `json:"name"`
		Project     string `json:"project_name"`
		ProjectPath string `json:"project_full_path"`
	} `json:"job_info"`
	Runner struct {
		Timeout int64 `json:"timeout"` // seconds
	} `json:"runner_info"`
	Image       container    `json:"image"`
	Services    []container  `json:"services"`
	Variables   []variable   `json:"variables"`
	Credentials []credential `json:"credentials"`

	file string
}

type container struct {
	Name string `json:"name"`
}

type variable struct {
	Key   string `json:"key"`
	Value string `json:"value"`
	Raw   bool   `json:"raw"` // its value is not expanded
}

type credential struct {
	Type     string `json:"type"`
	URL      string `json:"url"`
	Username string `json:"username"`
	Password string `json:"password"`
}

// ReadJob reads the file that gitlab-runner wrote for the job.
func ReadJob(ctx context.Context, path string) (Job, error) {
	content, err := userfile.Read(ctx, path, maxJobFile)
	if err != nil {
		return Job{}, fmt.Errorf("cannot read the job: %w", err)
	}
	job := Job{file: path}
	if err := json.Unmarshal(content, &job); err != nil {
		return Job{}, fault.Invalid.Errorf("%s is not a GitLab job: %w", path, err)
	}
	if job.ID <= 0 || job.Token == "" {
		return Job{}, fault.Invalid.Errorf("%s is not a GitLab job: it lacks an id or a token", path)
	}
	return job, nil
}

// VMName is the same in every stage. Two GitLab servers may give jobs the same id, but not the same token.
func (j Job) VMName() string {
	hash := sha256.Sum256([]byte(j.Token))
	return fmt.Sprintf("gitlab-%d-%x", j.ID, hash[:6])
}

func (j Job) title() string {
	return fmt.Sprintf("%s: %s #%d", cmp.Or(j.Info.ProjectPath, j.Info.Project), j.Info.Name, j.ID)
}

func (j Job) timeout() time.Duration {
	if j.Runner.Timeout <= 0 {
		return defaultTimeout
	}
	return time.Duration(min(j.Runner.Timeout, int64(maxTimeout/time.Second))) * time.Second
}

// variable returns the last one with this key, which is the one in force.
func (j Job) variable(key string) variable {
	for _, v := range slices.Backward(j.Variables) {
		if v.Key == key {
			return v
		}
	}
	return variable{}
}

// imageName returns the job's `image:`. GitLab leaves its variables, and those within them, for the runner to expand.
func (j Job) imageName() string {
	clip := func(text string) string { return text[:min(len(text), maxImageText)] }
	literal := func(key string) string { return clip(j.variable(key).Value) }
	expanded := func(key string) string {
		if j.variable(key).Raw {
			return literal(key)
		}
		return clip(os.Expand(literal(key), literal))
	}
	return strings.TrimSpace(clip(os.Expand(clip(j.Image.Name), expanded)))
}

// dockerConfigs returns the job's registry logins, each in the form of Docker's config file.
func (j Job) dockerConfigs() ([][]byte, error) {
	type login struct {
		Username string `json:"username"`
		Password string `json:"password"`
	}
	var configs [][]byte
	if own := j.variable("DOCKER_AUTH_CONFIG").Value; strings.TrimSpace(own) != "" {
		configs = append(configs, []byte(own))
	}
	for _, c := range j.Credentials {
		if c.Type != "registry" {
			continue
		}
		config, err := json.Marshal(struct {
			Auths map[string]login `json:"auths"`
		}{map[string]login{c.URL: {c.Username, c.Password}}})
		if err != nil {
			return nil, err
		}
		configs = append(configs, config)
	}
	return configs, nil
}
