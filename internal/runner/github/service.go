package github

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/actions/scaleset"
	"github.com/hashicorp/go-retryablehttp"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
)

const (
	requestTimeout = 30 * time.Second
	// pollTimeout is well above the 50 seconds for which GitHub holds a poll.
	pollTimeout    = 2 * time.Minute
	defaultGroupID = 1
	maxErrorText   = 600
)

// service is GitHub's API for one scale set. Each method makes one attempt.
type service struct {
	config Config
	setID  atomic.Int64 // 0 until the set has been found

	mu          sync.Mutex
	credentials credentials
	client      *scaleset.Client // nil after GitHub has refused its token
}

// singleAttempt turns off the client's own retries, during which it holds a lock that every other call needs.
func singleAttempt(timeout time.Duration) scaleset.HTTPOption {
	client := retryablehttp.NewClient()
	client.RetryMax = 0
	client.ErrorHandler = retryablehttp.PassthroughErrorHandler
	client.HTTPClient.Timeout = timeout
	if transport, ok := client.HTTPClient.Transport.(*http.Transport); ok { // or a dead connection would get every retry
		transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: requestTimeout}
	}
	return scaleset.WithRetryableHTTPClint(client)
}

func (s *service) currentClient(ctx context.Context) (client *scaleset.Client, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.client != nil {
		return s.client, nil
	}
	if s.config.Credentials.canChange() {
		renewed, err := s.config.Credentials.read(ctx)
		if err != nil {
			event.Warnf(ctx, "the credentials stay as they were: %v", err)
		} else {
			s.credentials = renewed
		}
	}
	system := scaleset.SystemInfo{System: "cocoon-macos", Version: s.config.Version, Subsystem: "runner"}
	if s.credentials.token != "" {
		config := scaleset.NewClientWithPersonalAccessTokenConfig{GitHubConfigURL: s.config.URL, PersonalAccessToken: s.credentials.token, SystemInfo: system}
		s.client, err = scaleset.NewClientWithPersonalAccessToken(config, singleAttempt(requestTimeout))
	} else {
		config := scaleset.ClientWithGitHubAppConfig{GitHubConfigURL: s.config.URL, GitHubAppAuth: s.credentials.app, SystemInfo: system}
		s.client, err = scaleset.NewClientWithGitHubApp(config, singleAttempt(requestTimeout))
	}
	return s.client, err
}

// call drops a client that GitHub has refused. By itself it would renew its token only when that is due, and never read new credentials.
func (s *service) call(ctx context.Context, step func(*scaleset.Client) error) error {
	client, err := s.currentClient(ctx)
	if err != nil {
		return err
	}
	err = step(client)
	if status := statusOf(err); status == http.StatusUnauthorized || status == http.StatusForbidden {
		s.mu.Lock()
		if s.client == client {
			s.client = nil
		}
		s.mu.Unlock()
	}
	return err
}

// describe words an error of the client for the log.
func (s *service) describe(err error) string {
	if errors.Is(err, scaleset.JobStillRunningError) {
		return "GitHub says that the runner still has a job"
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	text := err.Error()
	if request := regexp.MustCompile(`request [A-Z]+ http`).FindStringIndex(text); request != nil { // what comes before only lists the client's functions
		text = text[request[0]:]
	}
	text = strings.Join(strings.Fields(hide(text, s.credentials.token)), " ")
	if len(text) > maxErrorText {
		return strings.ToValidUTF8(text[:maxErrorText], "") + "..."
	}
	return text
}

// statusOf returns the HTTP status behind an error, or 0. The client has it only in the text.
func statusOf(err error) int {
	if err == nil {
		return 0
	}
	_, rest, _ := strings.Cut(err.Error(), `failed(status="`)
	status, _ := strconv.Atoi(rest[:min(len(rest), len("200"))])
	return status
}

// findSet returns the scale set. One that GitHub lacks has the ID 0, and is ready to be made.
func (s *service) findSet(ctx context.Context, client *scaleset.Client) (*scaleset.RunnerScaleSet, error) {
	groupID := defaultGroupID
	if s.config.Group != "" {
		group, err := client.GetRunnerGroupByName(ctx, url.QueryEscape(s.config.Group)) // the client does not escape it
		if err != nil {
			return nil, err
		}
		groupID = group.ID
	}
	set, err := client.GetRunnerScaleSet(ctx, groupID, s.config.Name)
	if err != nil || set != nil {
		return set, err
	}
	// A runner that updated itself would do so before every job.
	return &scaleset.RunnerScaleSet{Name: s.config.Name, RunnerGroupID: groupID, RunnerSetting: scaleset.RunnerSetting{DisableUpdate: true}}, nil
}

// ensureSet makes the scale set if it is missing. GitHub deletes one that has long been unused.
func (s *service) ensureSet(ctx context.Context) error {
	return s.call(ctx, func(client *scaleset.Client) error {
		set, err := s.findSet(ctx, client)
		if err == nil && set.ID == 0 {
			set, err = client.CreateRunnerScaleSet(ctx, set)
		}
		if err != nil {
			return err
		}
		s.setID.Store(int64(set.ID))
		return nil
	})
}

// checkAccess fails if GitHub refuses the credentials or the names. Any other failure may pass, and is left to the retries.
func (s *service) checkAccess(ctx context.Context) error {
	err := s.call(ctx, func(client *scaleset.Client) error {
		_, err := s.findSet(ctx, client)
		return err
	})
	switch status := statusOf(err); {
	case status == http.StatusUnauthorized:
		return fmt.Errorf("GitHub does not accept the credentials: %s", s.describe(err))
	case status == http.StatusForbidden && strings.Contains(err.Error(), "rate limit"):
	case status == http.StatusForbidden, status == http.StatusNotFound:
		return fmt.Errorf("%s does not exist, or the credentials may not manage its runners: %s", s.config.URL, s.describe(err))
	case status == http.StatusOK && strings.Contains(err.Error(), "no runner group found"):
		return fault.Invalid.Errorf("%s has no runner group %q", s.config.URL, s.config.Group)
	}
	return context.Cause(ctx)
}

func (s *service) deleteSet(ctx context.Context) error {
	return s.call(ctx, func(client *scaleset.Client) error { return client.DeleteRunnerScaleSet(ctx, int(s.setID.Load())) })
}

func (s *service) openSession(ctx context.Context, owner string) (session *scaleset.MessageSessionClient, err error) {
	err = s.call(ctx, func(client *scaleset.Client) (err error) {
		session, err = client.MessageSessionClient(ctx, int(s.setID.Load()), owner, singleAttempt(pollTimeout))
		return err
	})
	return session, err
}

// register returns the secret with which a runner of this name can take one job.
// It replaces a registration of that name, as an attempt leaves one whose answer was lost.
func (s *service) register(ctx context.Context, name string) (jitConfig string, err error) {
	generate := func(client *scaleset.Client) error {
		answer, err := client.GenerateJitRunnerConfig(ctx, &scaleset.RunnerScaleSetJitRunnerSetting{Name: name, WorkFolder: "_work"}, int(s.setID.Load()))
		if err != nil {
			return err
		}
		if answer == nil || answer.EncodedJITConfig == "" {
			return errors.New("GitHub's answer has no configuration for the runner")
		}
		jitConfig = answer.EncodedJITConfig
		return nil
	}
	err = s.call(ctx, generate)
	if !errors.Is(err, scaleset.RunnerExistsError) {
		return jitConfig, err
	}
	if _, err := s.deregister(ctx, name); err != nil {
		return "", err
	}
	err = s.call(ctx, generate)
	return jitConfig, err
}

// deregister removes a runner, if GitHub knows it. For one that has a job it fails with scaleset.JobStillRunningError.
func (s *service) deregister(ctx context.Context, name string) (found bool, err error) {
	err = s.call(ctx, func(client *scaleset.Client) error {
		runner, err := client.GetRunnerByName(ctx, name)
		if err != nil || runner == nil {
			return err
		}
		found = true
		return client.RemoveRunner(ctx, int64(runner.ID))
	})
	if errors.Is(err, scaleset.RunnerNotFoundError) {
		return false, nil
	}
	return found, err
}
