package build

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"mime/multipart"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"

	"cocoon-macos/internal/gc"
	"cocoon-macos/internal/image"
	"cocoon-macos/test/harness"
)

func (p project) in(t *testing.T) project {
	p.Host = p.In(t)
	return p
}

// expectSteps checks a build's log for how many steps were cached and run, and in how many boots.
func expectSteps(t *testing.T, log string, cached, run, boots int) {
	t.Helper()
	got := []int{strings.Count(log, " ---> cached"), strings.Count(log, " ---> done"), strings.Count(log, " ---> booting")}
	if want := []int{cached, run, boots}; !slices.Equal(got, want) {
		t.Fatalf("the steps that were cached, the steps that ran and the boots are %v, want %v:\n%s", got, want, log)
	}
}

const secret = "s3cret-4f9d2b7c1e"

// firstPart has ten steps that need the guest, counting the one that grows the disk.
const firstPart = `ARG BASE=standin
FROM $BASE
ARG VERSION=1
LABEL team=ios version=$VERSION
ENV PATH=/opt/tools/bin:$PATH GREETING="hello there"
USER root
COPY --chmod=755 <<'EOF' /opt/tools/bin/greet
#!/bin/sh
echo "$GREETING, $1"
EOF
RUN echo "$(id -u) $HOME" > /opt/tools/root
USER cocoon
WORKDIR ~/app
COPY src/ ./
COPY *.txt notes/
COPY a.txt renamed
RUN --mount=type=secret,id=token,env=TOKEN printf %s "$TOKEN" | wc -c > token-length
RUN <<EOF
#!/bin/zsh
print -r "$ZSH_NAME $VERSION ${TOKEN-no token}" > heredoc
EOF
RUN ["sh", "-c", "greet $0 > greeting; login-tool", "json"]
`

const firstSteps = 10

// appendSteps returns instructions that each add their number to a file.
func appendSteps(from, to int) string {
	var steps strings.Builder
	for n := from; n <= to; n++ {
		fmt.Fprintf(&steps, "RUN echo %d >> numbers\n", n)
	}
	return steps.String()
}

// TestABuildGoesOnWhereItEnded takes one Dockerfile through a failure, a kill and an interrupt to a warm image.
func TestABuildGoesOnWhereItEnded(t *testing.T) {
	t.Parallel()
	withFirmware := harness.New(t).Plain().With("MY_TOKEN=" + secret) // a warm image holds the real one
	h := withFirmware.WithDirectBoot()
	h.OK("image", "import", harness.Standin(t), "standin")
	p := newProject(h, "--build-arg", "VERSION=2", "--secret", "id=token,env=MY_TOKEN", "--storage", "3G", "--egress", "none")
	p.write("src/main.c", "int main;\n")
	p.write("src/main.o", "ignored")
	p.write("a.txt", "a\n")
	p.write("b.txt", "b\n")
	p.write(".dockerignore", "**/*.o\n")

	t.Log("a step fails, as the network refuses it")
	listener := harness.Must[net.Listener](t)(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	failed := p.Says(1, "Dockerfile:23: the command exited with code 7", p.build(firstPart+"RUN nc -w 5 10.0.2.2 "+port+" </dev/null || exit 7\n")...)
	expectSteps(t, failed.Stderr, 0, firstSteps, 1)
	if !strings.Contains(failed.Stderr, "the network refused") || failed.Stdout != "" {
		t.Errorf("the failed build printed %+v", failed)
	}
	p.NoVMLeft()

	const hang = "RUN --mount=type=secret,id=token,env=TOKEN echo left-over > half; sync; echo hanging; sleep 1000\n"
	t.Log("a build is killed")
	log, _ := p.signalAt(syscall.SIGKILL, p.build(firstPart+appendSteps(1, 7)+hang))
	expectSteps(t, log, firstSteps, 7, 1)
	harness.Eventually(t, "the killed build's VM to go", func() bool { return len(p.Files("machines")) == 0 && len(p.Processes()) == 0 })
	p.OK("gc")
	p.NoVMLeft()

	t.Log("a build is interrupted")
	dockerfile := firstPart + appendSteps(1, 8)
	log, code := p.signalAt(syscall.SIGINT, p.build(dockerfile+hang))
	expectSteps(t, log, firstSteps+7, 1, 1)
	if code != 130 {
		t.Errorf("the interrupted build exited with %d", code)
	}
	p.NoVMLeft()
	p.Says(3, "not found", "image", "inspect", "app")

	t.Log("the API finishes it")
	dockerfile += appendSteps(9, 9)
	p.write("Dockerfile", dockerfile)
	cold, log := p.buildByAPI(`{"ref": "app", "build_arg": {"VERSION": "2"}, "secret": {"token": "` + secret + `"},
		"cpus": 2, "memory": 512, "storage": "3G", "keep_identity": true}`)
	expectSteps(t, log, firstSteps+8, 2, 1)
	p.NoVMLeft()

	t.Log("one more boot makes it warm")
	p.Host = withFirmware
	warmFlags := []string{"--warm", "--keep-identity", "--with-password"}
	expectSteps(t, p.Says(0, "can read its RAM", p.build(dockerfile, warmFlags...)...).Stderr, firstSteps+10, 1, 1)
	p.NoVMLeft()
	built := harness.JSON[image.View](p.Host, "image", "inspect", "app")

	t.Run("nothing changed", func(t *testing.T) {
		p := p.in(t).withoutQEMU()
		p.Host = p.With("MY_TOKEN=another")
		p.write("src/main.o", "still ignored")
		harness.Check(t, os.Chtimes(filepath.Join(p.folder, "a.txt"), time.Time{}, time.Unix(1, 0)))
		again := p.Run(p.build(dockerfile, append(warmFlags, "-t", "other-name")...)...)
		expectSteps(t, again.Stderr, firstSteps+11, 0, 0)
		if again.Stdout != built.ID.String()+"\n" {
			t.Errorf("the same build printed %+v, want %s", again, built.ID)
		}
	})
	t.Run("a changed file", func(t *testing.T) {
		p := p.in(t).withoutQEMU()
		p.write("b.txt", "B\n")
		defer p.write("b.txt", "b\n")
		expectSteps(t, p.Says(1, "Dockerfile:15:", p.build(dockerfile)...).Stderr, 5, 0, 1)
	})
	t.Run("the config", func(t *testing.T) {
		config := built.Config
		if len(built.Layers) > 16 || config.Labels["version"] != "2" || config.Defaults.CPUs != 2 || !built.HasPassword {
			t.Errorf("the image has %d layers and the config %+v", len(built.Layers), config)
		}
		if *config.Identity != *cold.Config.Identity || *config.Identity != config.Warm.Identity {
			t.Errorf("the identity went from %+v to %+v, and the RAM's is %+v", cold.Config.Identity, config.Identity, config.Warm.Identity)
		}
		history := harness.JSON[[]image.Step](p.In(t), "image", "history", "app", "-o", "json")
		if !slices.ContainsFunc(history, func(s image.Step) bool { return s.By == "COPY *.txt notes/" }) {
			t.Errorf("the history is %+v", history)
		}
		withLayer := slices.DeleteFunc(history, func(s image.Step) bool { return s.Layer == "" })
		if !slices.EqualFunc(withLayer, built.Layers, func(s image.Step, layer digest.Digest) bool { return s.Layer == layer }) {
			t.Errorf("the history has the layers %+v, and the image %v", withLayer, built.Layers)
		}
	})
	t.Run("the guest", func(t *testing.T) {
		const script = `pwd; greet run; echo "${VERSION-no arg}"; command -v login-tool; cat /opt/tools/root greeting heredoc token-length renamed notes/*
echo $(cat numbers); echo $(ls -A); df -m / | awk 'END { print ($2 > 2500) }'`
		want := []string{
			"/Users/cocoon/app", "hello there, run", "no arg", "/usr/local/bin/login-tool", "0 /var/root", "hello there, json", "zsh 2 no token",
			fmt.Sprint(len(secret)), "a", "a", "b", "1 2 3 4 5 6 7 8 9", "greeting heredoc main.c notes numbers renamed token-length", "1",
		}
		result := p.In(t).Run("vm", "run", "--rm", "--warm", "app", "--", "sh", "-c", script)
		if result.Stdout != strings.Join(want, "\n")+"\n" || strings.Contains(result.Stderr, "cold") {
			t.Errorf("the job gave %+v\nwant %q", result, want)
		}
	})
	t.Run("the secret", func(t *testing.T) { // after the warm run, which has unpacked the RAM
		flat := filepath.Join(p.Dir, "flat.qcow2")
		top := filepath.Join(p.Dir, "layers", "sha256-"+built.Layers[len(built.Layers)-1].Encoded()+".qcow2")
		harness.Tool(t, "qemu-img", "convert", "-O", "qcow2", top, flat)
		defer func() { harness.Check(t, os.Remove(flat)) }()
		harness.Check(t, filepath.WalkDir(p.Dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() && bytes.Contains(harness.Must[[]byte](t)(os.ReadFile(path)), []byte(secret)) {
				t.Errorf("%s holds the secret", path)
			}
			return err
		}))
	})
	t.Run("the cache", func(t *testing.T) { checkCacheUpkeep(t, p.in(t), built) })
}

// checkCacheUpkeep takes a cache through verify, df and gc. It removes the images.
func checkCacheUpkeep(t *testing.T, p project, built image.View) {
	p.OK("verify")
	p.OK("image", "rm", "app", "other-name")
	p.Prints("freed 0B", "gc")
	usage := harness.JSON[gc.Usage](p.Host, "df", "-o", "json")
	row := slices.IndexFunc(usage.Items, func(use gc.Use) bool { return use.Kind == gc.KindBuildCache })
	if row < 0 || usage.Items[row].Frees < built.Config.Warm.RAM.Size {
		t.Fatalf("df shows %+v", usage)
	}

	layer := filepath.Join(p.Dir, "layers", "sha256-"+built.Layers[1].Encoded()+".qcow2")
	harness.Check(t, os.Chmod(layer, 0o600))
	harness.Check(t, os.Truncate(layer, 1<<16))
	if verdict := p.Run("verify"); verdict.Code != 1 || !strings.Contains(verdict.Stdout, "affects the build cache") {
		t.Errorf("verify gave %+v", verdict)
	}

	planned := harness.JSON[gc.Report](p.Host, "gc", "--build-cache", "--dry-run", "-o", "json")
	done := harness.JSON[gc.Report](p.Host, "gc", "--build-cache", "-o", "json")
	if !slices.Equal(planned.Removed, done.Removed) || len(p.Layers()) != 1 || len(p.Files("build-cache")) != 0 {
		t.Errorf("gc planned %+v, did %+v, and left %q", planned, done, p.Layers())
	}
	p.OK("verify")
}

// signalAt runs a build until a step prints "hanging", and sends it a signal. It returns the log and the exit code.
func (p project) signalAt(signal syscall.Signal, args []string) (log string, code int) {
	p.TB.Helper()
	cmd := p.Command(args...)
	lines := bufio.NewScanner(harness.Must[io.ReadCloser](p.TB)(cmd.StderrPipe()))
	running := p.Start(cmd)
	stuck := time.AfterFunc(2*harness.Patience, func() { _ = cmd.Process.Kill() })
	defer stuck.Stop()
	var all strings.Builder
	for lines.Scan() {
		all.WriteString(lines.Text() + "\n")
		if lines.Text() != "hanging" {
			continue
		}
		for _, process := range p.Processes() {
			if strings.Contains(strings.Join(process.Args, " "), secret) {
				p.TB.Errorf("the secret is in the arguments %q", process.Args)
			}
		}
		harness.Check(p.TB, cmd.Process.Signal(signal))
	}
	return all.String(), running.Result().Code
}

// buildByAPI uploads the project, and returns the image and the log.
func (p project) buildByAPI(options string) (built image.View, log string) {
	tb := p.TB
	tb.Helper()
	archive := filepath.Join(tb.TempDir(), "context.tgz")
	harness.Tool(tb, "tar", "-C", p.folder, "-czf", archive, ".")
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	harness.Check(tb, form.WriteField("options", options))
	harness.Check(tb, form.WriteField("context", string(harness.Must[[]byte](tb)(os.ReadFile(archive)))))
	harness.Check(tb, form.Close())

	server := p.Serve()
	defer server.Stop()
	request := harness.Must[*http.Request](tb)(http.NewRequestWithContext(tb.Context(), http.MethodPost, server.URL+"/v1/images/build", &body))
	request.Header.Set("Authorization", "Bearer "+server.Token)
	request.Header.Set("Content-Type", form.FormDataContentType())
	response := harness.Must[*http.Response](tb)(server.Client.Do(request))
	defer response.Body.Close()
	var all strings.Builder
	for decoder := json.NewDecoder(response.Body); ; {
		var line struct {
			Stdout string
			Result *image.View
			Error  json.RawMessage
		}
		if err := decoder.Decode(&line); err != nil || line.Error != nil {
			tb.Fatalf("the build ended with %v %s after:\n%s", err, line.Error, &all)
		}
		all.WriteString(line.Stdout)
		if line.Result != nil {
			return *line.Result, all.String()
		}
	}
}

func TestAStepWhoseGuestCannotSyncGivesNoLayer(t *testing.T) {
	t.Parallel()
	h := harness.New(t).WithDirectBoot()
	h.OK("image", "import", harness.Standin(t), "standin")
	p := newProject(h, "--name", "builder")
	const dockerfile = `FROM standin
RUN date > first
USER root
RUN f=$(command -v sync); rm "$f"; printf '#!/bin/sh\nexit 1\n' > "$f"; chmod +x "$f"
`
	failed := p.Says(1, "Dockerfile:4: cannot take the step's layer", p.build(dockerfile, "--keep-on-failure")...)
	expectSteps(t, failed.Stderr, 0, 1, 1)
	if steps := p.Files("build-cache"); len(steps) != 1 {
		t.Errorf("the cache holds %q", steps)
	}
	p.Shell("builder", "test -s first")
	p.OK("vm", "rm", "builder")

	p = p.withoutQEMU()
	expectSteps(t, p.Run(p.build(dockerfile)...).Stderr, 1, 0, 1)
	expectSteps(t, p.Run(p.build(dockerfile, "--no-cache")...).Stderr, 0, 0, 1)
	p.NoVMLeft()
}
