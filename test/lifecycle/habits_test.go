package lifecycle

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"cocoon-macos/internal/engine/watch"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/test/harness"
	"cocoon-macos/test/remote"
)

// ask sends a request to the API, which must answer with status, and returns the body.
func ask(t *testing.T, server *harness.Server, status int, line, body string) string {
	t.Helper()
	response := harness.Must[*http.Response](t)(server.Do(t.Context(), line, strings.NewReader(body)))
	defer response.Body.Close()
	text := string(harness.Must[[]byte](t)(io.ReadAll(response.Body)))
	if response.StatusCode != status {
		t.Fatalf("%s answered %d, want %d: %s", line, response.StatusCode, status, text)
	}
	return text
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	harness.Check(t, json.Unmarshal([]byte(text), &value))
	return value
}

func namesOf(vms []spec.Status) string {
	var names []string
	for _, vm := range vms {
		names = append(names, vm.Name)
	}
	return strings.Join(names, " ")
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// TestDockersHabits shares two VMs, of which "mac" runs, and a server. No subtest changes what another reads.
func TestDockersHabits(t *testing.T) {
	t.Parallel()
	shared := harness.New(t).WithHaltingFirmware()
	shared.OK("image", "import", harness.BlankDisk(t), "blank:1")
	shared.OK("run", "-d", "-n", "mac", "-m", "128M", "--cpus", "2", "--label", "team=ios", "blank:1")
	shared.Prints("clean", "vm", "snapshot", "mac", "clean")
	shared.Prints("copy", "vm", "clone", "mac", "copy", "--tag", "clean", "--label", "team=web")
	server := shared.Serve()
	for name, test := range map[string]func(*testing.T, *harness.Host, *harness.Server){
		"arguments": testArguments, "listings": testListings, "inspect": testInspect, "rm": testRemovalOfNothing,
		"push": testPushUnderAnotherName, "tail": testTail, "completion": testCompletion,
	} {
		t.Run(name, func(t *testing.T) { test(t, shared.In(t), server) })
	}
}

func testArguments(t *testing.T, h *harness.Host, _ *harness.Server) {
	wantEqual(t, "the memory", h.Inspect("mac").Memory, "128")
	h.Prints("clean", "vm", "restore", "mac", "clean", "--force")
	h.Says(2, `the name is given twice, as "a" and as --name "b"`, "vm", "clone", "mac", "a", "--name", "b")
	h.Says(2, "the argument that gives the tag is empty", "vm", "restore", "mac", "", "--force")
	h.Says(125, "--rm cannot go with --detach", "run", "-d", "--rm", "blank:1", "--", "true")
	h.Says(125, `vm "copy" is not running`, "exec", "copy", "true")
}

func testListings(t *testing.T, h *harness.Host, server *harness.Server) {
	wantEqual(t, "ps", h.OK("ps"), h.OK("vm", "list"))
	h.Prints("copy\nmac", "ps", "-aq")
	h.Prints("mac", "vm", "ps", "-q", "-f", "status=running")
	h.Prints("[]", "ps", "-o", "JSON", "--filter", "label=team=none")
	h.Prints("NAMES  TEAM\ncopy   web", "ps", "--filter", "image=blank", "--filter", "name=^c", "--format", `table {{.Names}}\t{{.Label "team"}}`)
	h.Prints("blank 1", "images", "blank", "--format", "{{.Repository}} {{.Tag}}")
	h.Prints("", "images", "-q", "other")
	h.Prints("clean", "vm", "snapshots", "mac", "-q", "--filter", "name=cl")
	h.Prints("", "job", "ls", "-q", "--filter", "state=failed")
	h.Says(2, `--filter "state=up": the value must be one of`, "ps", "--filter", "state=up")
	h.Says(2, "the keys for snapshots are name, until", "vm", "snapshots", "mac", "--filter", "label=a")
	h.Says(2, "it must be table or json, or a template", "ps", "-o", "yaml")
	h.Says(2, "unclosed action", "ps", "--format", "{{.Name")
	h.Says(2, "not both", "ps", "-q", "--format", "{{.Name}}")

	vms := func(query string) string {
		return namesOf(decode[[]spec.Status](t, ask(t, server, 200, "GET /v1/vms?"+query, "")))
	}
	wantEqual(t, "two states", vms("filter=state=running&filter=state=stopped"), "copy mac")
	wantEqual(t, "a state and a label", vms("filter=state=running&filter=label=team"), "mac")
	for _, path := range []string{"/v1/images", "/v1/vms/mac/snapshots", "/v1/jobs"} {
		wantEqual(t, path, ask(t, server, 200, "GET "+path+"?filter=name=none", ""), "[]\n")
	}
	if refusal := ask(t, server, 400, "GET /v1/vms?filter=colour=red", ""); !strings.Contains(refusal, `"field":"filter"`) {
		t.Errorf("the refusal is %s", refusal)
	}
	ask(t, server, 400, "GET /v1/vms?filter=name=a&state=running", "")
}

func testInspect(t *testing.T, h *harness.Host, _ *harness.Server) {
	wantEqual(t, "several", namesOf(harness.JSON[[]spec.Status](h, "vm", "inspect", "mac", "copy")), "mac copy")
	partial := h.Says(3, `vm "gone" not found`, "vm", "inspect", "gone", "mac")
	wantEqual(t, "those that exist", namesOf(decode[[]spec.Status](t, partial.Stdout)), "mac")
	wantEqual(t, "a missing one alone", h.Says(3, "not found", "vm", "inspect", "gone").Stdout, "")
	h.Prints("running\nstopped", "vm", "inspect", "-f", "{{.State}}", "mac", "copy")
	wantEqual(t, "images", len(harness.JSON[[]image.View](h, "image", "inspect", "blank:1", "blank:1")), 2)
}

func testRemovalOfNothing(t *testing.T, h *harness.Host, _ *harness.Server) {
	wantEqual(t, "the output", h.Says(0, `nothing was removed: vm "gone" not found`, "vm", "rm", "gone").Stdout, "gone\n")
	wantEqual(t, "the output", h.Says(0, `nothing was removed: image "gone:1" not found`, "image", "rm", "gone:1").Stdout, "gone:1\n")
	h.OK("vm", "clone", "copy", "spare")
	h.OK("image", "tag", "blank:1", "spare:1")
	wantEqual(t, "the messages of real removals", h.Run("vm", "rm", "spare").Stderr+h.Run("image", "rm", "spare:1").Stderr, "")
}

func testPushUnderAnotherName(t *testing.T, h *harness.Host, server *harness.Server) {
	registry := remote.Distribution(t, remote.Options{})
	h.OK("push", "blank:1", registry.Ref("cli"))
	ask(t, server, 200, "POST /v1/images/push", `{"source": "blank:1", "ref": "`+registry.Ref("api")+`"}`)
	id := h.OK("image", "inspect", "blank:1", "-f", "{{.ID}}")
	h.Prints(id+"\n"+id, "image", "inspect", "--remote", registry.Ref("cli"), registry.Ref("api"), "-f", "{{.ID}}")
	h.Prints("blank:1", "images", "-q")
	h.Says(2, "names no registry", "push", "blank:1", "other:1")
	h.Says(2, "is empty", "push", "", registry.Ref("cli"))
}

func testTail(t *testing.T, h *harness.Host, server *harness.Server) {
	folder := state.Machine(filepath.Join(h.Dir, "machines", "copy"))
	for _, log := range []state.MachineFile{state.SerialLog, state.NetworkLog} {
		harness.Check(t, os.WriteFile(folder.Path(log), []byte("one\ntwo\nthree"), 0o600))
	}
	h.Prints("serial: two\nserial: three", "vm", "logs", "copy", "--tail", "2")
	h.Prints("", "vm", "logs", "copy", "-n", "0")
	h.Prints("one\ntwo\nthree", "vm", "logs", "copy", "--net", "--tail", "9")
	h.Prints("three", "vm", "logs", "copy", "--net", "--tail", "1", "--follow")
	h.Says(2, "--tail must be a number of lines or all", "vm", "logs", "copy", "--tail", "few")
	wantEqual(t, "the API's", ask(t, server, 200, "GET /v1/vms/copy/logs?tail=1&net", ""), "three\n")
	ask(t, server, 400, "GET /v1/vms/copy/logs?tail=few", "")

	// What comes after the tail is not cut.
	appendToLog := func(text string) {
		log := harness.Must[*os.File](t)(os.OpenFile(filepath.Join(h.Dir, "machines", "mac", string(state.NetworkLog)), os.O_WRONLY|os.O_APPEND, 0))
		defer log.Close()
		harness.Must[int](t)(log.WriteString(text))
	}
	appendToLog("older\nold\n")
	next, _ := followLines(t, h, "vm", "logs", "mac", "--net", "--tail", "1", "--follow")
	wantEqual(t, "the tail", next(), "old")
	appendToLog("new\nnewer\n")
	wantEqual(t, "what followed", next()+" "+next(), "new newer")
}

// followLines starts a command. It returns a function that reads a line, and one that interrupts the command and returns its exit code.
func followLines(t *testing.T, h *harness.Host, args ...string) (next func() string, interrupt func() int) {
	t.Helper()
	reader, writer, err := os.Pipe()
	harness.Check(t, err)
	defer writer.Close()
	harness.Check(t, reader.SetReadDeadline(time.Now().Add(harness.Patience)))
	cmd := h.Command(args...)
	cmd.Stdout = writer
	running := h.Start(cmd)
	interrupt = sync.OnceValue(func() int {
		defer reader.Close()
		_ = running.Process.Signal(os.Interrupt)
		return running.Result().Code
	})
	t.Cleanup(func() { interrupt() })
	lines := bufio.NewReader(reader)
	return func() string {
		t.Helper()
		return strings.TrimSuffix(harness.Must[string](t)(lines.ReadString('\n')), "\n")
	}, interrupt
}

func testCompletion(t *testing.T, h *harness.Host, _ *harness.Server) {
	const noFiles, noFilesNoSpace, files, folders = ":4", ":6", ":0", ":16"
	for line, want := range map[string]string{
		"run --net _":               "user tap bridge cni " + noFiles,
		"run --pull n":              "never " + noFiles,
		"vm set mac --egress p":     "public " + noFiles,
		"vm restart mac --accel k":  "kvm " + noFiles,
		"run --cpus _":              noFiles,
		"run --ssh-key _":           files,
		"ps --state-dir _":          folders,
		"ps --format _":             "table json " + noFiles,
		"df -o j":                   "json " + noFiles,
		"ps --filter st":            "state= " + noFilesNoSpace,
		"vm prune --filter state=s": "state=stopped state=suspended " + noFiles,
		"vm clone mac --tag _":      "clean " + noFiles,
		"vm restore mac _":          "clean " + noFiles,
		"exec m":                    "mac " + noFiles,
		"cp file mac":               "mac: " + noFilesNoSpace,
		"vm cp copy":                files, // it does not run
		"cp mac:sr":                 noFiles,
	} {
		words := strings.Split(strings.TrimSuffix("__complete "+line, "_"), " ")
		wantEqual(t, line, strings.Join(strings.Fields(h.OK(words...)), " "), want)
	}
	if offered := strings.Fields(h.OK("__complete", "cp", "")); !slices.Contains(offered, "mac:") || !slices.Contains(offered, "habits_test.go") {
		t.Errorf("for an empty word, cp offers %q", offered)
	}
}

func TestEventsAreThoseOfTheAPI(t *testing.T) {
	t.Parallel()
	h := harness.New(t).WithHaltingFirmware()
	h.OK("image", "import", harness.BlankDisk(t), "blank:1")
	h.OK(harness.Small("create", "old", "blank:1")...)
	text, interrupt := followLines(t, h, "events", "--inventory")
	objects, _ := followLines(t, h, "events", "--inventory", "-o", "json", "--filter", "label=team", "--filter", "type=vm")
	templated, _ := followLines(t, h, "events", "--inventory", "--format", "{{.Kind}}/{{.Action}}/{{.Name}}", "--filter", "type=image")
	response := harness.Must[*http.Response](t)(h.Serve().Do(t.Context(), "GET /v1/events?filter=label=team&filter=type=vm", nil))
	defer response.Body.Close()
	stream := bufio.NewReader(response.Body)
	served := func() string {
		for {
			if data, isData := strings.CutPrefix(harness.Must[string](t)(stream.ReadString('\n')), "data: "); isData {
				return strings.TrimSpace(data)
			}
		}
	}
	wantText := func(want string) {
		t.Helper()
		if got := text(); !regexp.MustCompile(`^\d{4}-\S+ ` + regexp.QuoteMeta(want) + `$`).MatchString(got) {
			t.Errorf("the event is %q, want %q", got, want)
		}
	}
	wantSameEvent := func(wantType string) watch.Event {
		t.Helper()
		withoutTime := regexp.MustCompile(`"time":"[^"]+"`)
		printed := objects()
		wantEqual(t, "the API's event", withoutTime.ReplaceAllString(served(), ""), withoutTime.ReplaceAllString(printed, ""))
		e := decode[watch.Event](t, printed)
		wantEqual(t, "its type", e.Type, wantType)
		return e
	}

	wantText("inventory (vms=1, images=1, jobs=0)")
	wantEqual(t, "the VMs that pass the filter", len(wantSameEvent("inventory").Inventory.VMs), 0)
	wantEqual(t, "the template's first line", templated(), "inventory//")
	h.OK("vm", "set", "old", "--label", "team=ios")
	wantText("vm changed old (state=stopped, image=blank:1, label.team=ios)")
	wantSameEvent("vm.changed")
	h.OK("image", "tag", "blank:1", "blank:2")
	wantEqual(t, "the template's line", templated(), "image/created/blank:2")
	h.OK("vm", "rm", "old")
	wantEqual(t, "the removed VM", wantSameEvent("vm.removed").VM.Name, "old")
	wantEqual(t, "the exit code after Ctrl-C", interrupt(), 0)
}
