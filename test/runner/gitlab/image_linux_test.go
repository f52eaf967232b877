package gitlab

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"cocoon-macos/test/harness"
	"cocoon-macos/test/remote"
)

func TestAJobNamesOnlyWhatIsAllowed(t *testing.T) {
	t.Parallel()
	h, _ := withHaltingImage(t)
	server := remote.New(t, remote.Options{})
	disk := harness.BlankDisk(t)
	content := harness.Must[[]byte](t)(os.ReadFile(disk))
	digest := h.OK("image", "import", disk, "registry.example/private:1")

	j := newJob(h, server.Ref("1"))
	j.Variables = []variable{{"CI_JOB_IMAGE", "blank:1"}}
	j.stage(buildFailure, "is not allowed; on this runner `image:` may be blank:*", "prepare", "--allow-image", "blank:*")
	j.cleanup()
	newJob(h, "").stage(buildFailure, "has no default", "prepare", "--allow-image", "blank:*")

	for name, words := range map[string]string{
		disk:                               "not an image name",
		server.File("disk.qcow2", content): "not an image name",
		"disk:1":                           "has no image", // a file in the stage's folder
		digest:                             "has no image",
		digest[:len("sha256:")+8]:          "has no image",
		strings.TrimPrefix(digest, "sha256:")[:12]: "has no image",
	} {
		j := newJob(h, name)
		harness.Check(t, os.WriteFile(filepath.Join(j.folder, "disk:1"), content, 0o600))
		j.stage(buildFailure, words, "prepare", "--allow-image", "**")
	}
	if requests := server.Requests(); len(requests) > 0 {
		t.Errorf("the server was asked: %+v", requests)
	}
	h.NoVMLeft()
}

func TestOneProjectCannotUseAnothersPrivateImage(t *testing.T) {
	t.Parallel()
	server := remote.New(t, remote.Options{TLS: true, Tokens: true, User: "gitlab-ci-token", Password: "of-the-owner"})
	ref, _ := server.Disk("1", harness.BlankDisk(t))
	h := harness.New(t).WithHaltingFirmware().With("SSL_CERT_FILE=" + server.CertFile)
	prepare := []string{"prepare", "--allow-image", server.Host + "/**", "--cpus", "2", "--memory", "512M"}
	withLogin := func(password string) *job {
		j := newJob(h, ref)
		j.Credentials = []credential{{"registry", server.Host, "gitlab-ci-token", password}}
		return j
	}
	getsItsVM := func(j *job) {
		t.Helper()
		stage := j.start(prepare...)
		during(t, stage, "the job's VM", func() bool { return len(jobVMs(h)) == 1 })
		if got := jobVMs(h)[0].Image; got != ref {
			t.Errorf("the VM is from %s", got)
		}
		signal(t, stage, syscall.SIGTERM)
	}

	getsItsVM(withLogin("of-the-owner"))
	h.OK("image", "inspect", ref)
	withLogin("of-another").stage(buildFailure, "this job may not read it", prepare...)
	newJob(h, ref).stage(buildFailure, "this job may not read it", prepare...)

	invited := withLogin("of-another")
	invited.Variables = []variable{{"DOCKER_AUTH_CONFIG", fmt.Sprintf(`{"auths": {%q: {"username": "gitlab-ci-token", "password": "of-the-owner"}}}`, server.Host)}}
	getsItsVM(invited)
	malformed := newJob(h, ref)
	malformed.Variables = []variable{{"DOCKER_AUTH_CONFIG", "of-the-owner"}}
	malformed.stage(buildFailure, "DOCKER_AUTH_CONFIG", prepare...)

	// What the host's own login can read is for every project.
	h.OK("login", server.Host, "--username", "gitlab-ci-token", "--password", "of-the-owner")
	getsItsVM(withLogin("of-another"))

	storedID := func() string { return harness.JSON[struct{ ID string }](h, "image", "inspect", ref).ID }
	before := storedID()
	server.Disk("1", remote.Qcow2(t, 1, 1<<20))
	getsItsVM(withLogin("of-the-owner"))
	if storedID() == before {
		t.Error("the tag has moved, but the job got the old image")
	}
	h.NoVMLeft()
}

func TestALazyJobGetsItsVMBeforeItsImage(t *testing.T) {
	t.Parallel()
	server, ref, release := harness.StalledImage(t, remote.Options{TLS: true, Tokens: true, User: "gitlab-ci-token", Password: "of-the-job"})
	h := harness.New(t).WithHaltingFirmware().With("SSL_CERT_FILE=" + server.CertFile)
	j := newJob(h, ref)
	j.Credentials = []credential{{"registry", server.Host, "gitlab-ci-token", "of-the-job"}}
	stage := j.start("prepare", "--lazy", "--allow-image", server.Host+"/**", "--cpus", "2", "--memory", "512M")
	during(t, stage, "the job's VM", func() bool { return len(jobVMs(h)) == 1 })
	if jobVMs(h)[0].Download == nil {
		t.Error("the job's VM shows no download")
	}
	signal(t, stage, syscall.SIGTERM)
	release()
	h.NoVMLeft()
	h.OK("verify")
}
