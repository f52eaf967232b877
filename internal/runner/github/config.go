package github

import (
	"crypto/sha256"
	"fmt"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/runner"
	"cocoon-macos/internal/vm/spec"
)

const (
	// maxSetName leaves room for a runner's suffix in the name of a VM.
	maxSetName = 54
	maxRunners = 1000
)

// Config describes one scale set and its runners.
type Config struct {
	URL         string // of a repository, an organisation or an enterprise
	Name        string // of the scale set, and so what runs-on says
	Group       string // the runner group; the default one if empty
	Credentials CredentialSource

	Source   runner.Source
	Template runner.Template
	MinIdle  int
	Max      int

	RunnerDir  string // in the guest; it holds run.sh
	CopyRunner string // an archive to unpack there, or Latest; nothing is copied if empty

	DrainTimeout time.Duration // how long running jobs get after a signal
	DeleteSet    bool          // delete the scale set at the end
	Version      string        // of this program
}

// checked returns the config with its URL as the client needs it.
func (c Config) checked() (Config, error) {
	switch {
	case !spec.IsName(c.Name) || len(c.Name) > maxSetName:
		return c, fault.Invalid.Errorf("--name %.80q cannot name a scale set; use up to %d letters, digits, dots, dashes and underscores, the first a letter or digit", c.Name, maxSetName)
	case c.Max < 1 || c.Max > maxRunners:
		return c, fault.Invalid.Errorf("--max must be from 1 to %d, not %d", maxRunners, c.Max)
	case c.MinIdle < 0 || c.MinIdle > c.Max:
		return c, fault.Invalid.Errorf("--min-idle must be from 0 to --max, which is %d, not %d", c.Max, c.MinIdle)
	case c.RunnerDir == "":
		return c, fault.Invalid.Errorf("--runner-dir is empty; name the guest's folder that holds run.sh")
	case c.DrainTimeout <= 0:
		return c, fault.Invalid.Errorf("--drain-timeout must be more than 0")
	}
	if strings.EqualFold(c.Group, "default") {
		c.Group = ""
	}
	var err error
	c.URL, err = parseURL(c.URL)
	return c, err
}

// key tells this scale set from all others. GitHub's names ignore case.
func (c Config) key() string {
	digest := sha256.Sum256([]byte(strings.ToLower(c.URL + "\n" + c.Group + "\n" + c.Name)))
	return fmt.Sprintf("github-%.8x", digest)
}

// parseURL reads an address as a browser or a git remote shows it. No error repeats it, since it may hold a token.
func parseURL(text string) (string, error) {
	const example = "such as https://github.com/OWNER/REPO or https://github.com/ORG"
	text = strings.TrimSpace(text)
	if remote, isSSH := strings.CutPrefix(text, "git@"); isSSH {
		text = strings.Replace(remote, ":", "/", 1)
	}
	if host, _, _ := strings.Cut(text, "/"); strings.Contains(host, ".") {
		text = "https://" + text
	}
	address, err := url.Parse(text)
	switch {
	case err != nil || address.Host == "" || address.Scheme != "https" && address.Scheme != "http":
		return "", fault.Invalid.Errorf("--url is not a whole address, %s", example)
	case address.User != nil:
		return "", fault.Invalid.Errorf("--url holds a user or a token, which every process on this host can read; use --token-file")
	case address.Scheme == "http" && !isLoopback(address.Hostname()):
		return "", fault.Invalid.Errorf("--url would send the credentials unencrypted; use https")
	}
	path := strings.TrimSuffix(strings.Trim(address.Path, "/"), ".git")
	path = strings.TrimPrefix(path, "orgs/")
	if path == "" || strings.Count(path, "/") > 1 {
		return "", fault.Invalid.Errorf("--url must name a repository, an organisation or an enterprise and nothing below it, %s", example)
	}
	clean := url.URL{Scheme: address.Scheme, Host: strings.ToLower(address.Host), Path: "/" + path}
	return clean.String(), nil
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}
