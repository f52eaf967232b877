package cli

import (
	"strings"
	"testing"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/vm/spec"
)

func TestTemplatesAsDockerUsersTypeThem(t *testing.T) {
	vms := []spec.Status{
		{Name: "mac", VMID: "abcdef", State: spec.Running, CPUs: 4, SSHPort: 22, Publish: []string{"1:2", "3:4"}, Labels: spec.LabelSet{"team": "<ios>"}},
		{Name: "longer-name", VMID: "123456", State: spec.Stopped, CPUs: 16},
	}
	for text, want := range map[string]string{
		`{{.Name}}`:                                "mac\nlonger-name\n",
		`{{.Names}}\t{{.Status}}`:                  "mac\trunning\nlonger-name\tstopped\n",
		`{{truncate .ID 3}} {{upper .State}}`:      "abc RUNNING\n123 STOPPED\n",
		`{{.Labels.team}}|{{.Label "team"}}`:       "<ios>|<ios>\n|\n",
		`{{json .Labels}}`:                         "{\"team\":\"<ios>\"}\nnull\n",
		`{{join .Publish "\n"}}`:                   "1:2\n3:4\n\n",
		`{{if eq .State "running"}}{{.ID}}{{end}}`: "abcdef\n\n",

		`table {{.Name}}\t{{.CPUs}}\t{{.SSHPort}}`:                "NAME         CPUS  SSH PORT\nmac          4     22\nlonger-name  16    0\n",
		`table {{.Label "team"}}\t{{printf "%.2s" .ID | upper}}.`: "TEAM   ID.\n<ios>  AB.\n       12.\n",
		`table {{index .Labels "team"}}:{{.SMBIOS.Serial}}`:       "TEAM:SERIAL\n<ios>:\n:\n",
	} {
		parsed, err := parseTemplate(text)
		if err != nil {
			t.Errorf("%s: %v", text, err)
			continue
		}
		if got, err := render(parsed, vms, viewVM); got != want {
			t.Errorf("%s gives %q (%v), want %q", text, got, err, want)
		}
	}
}

func TestJSONInATemplateIsThatOfTheListing(t *testing.T) {
	vm := spec.Status{Name: "mac", Labels: spec.LabelSet{"a": "b"}}
	parsed, _ := parseTemplate("{{json .}}")
	got, err := render(parsed, []spec.Status{vm}, viewVM)
	if want, _ := jsonLine(vm); got != want+"\n" {
		t.Errorf("got %s (%v), want %s", got, err, want)
	}
}

func TestAMistakenFieldListsTheRightOnes(t *testing.T) {
	parsed, _ := parseTemplate("{{.name}}")
	_, err := render(parsed, []spec.Status{{}}, viewVM)
	if fault.KindOf(err) != fault.Invalid || !strings.Contains(err.Error(), "field name; the fields are") || !strings.Contains(err.Error(), " .Name .Names ") {
		t.Errorf("the error is %v", err)
	}
}

func TestATemplatesOutputCannotSteerATerminal(t *testing.T) {
	if got := printableLines("a\t\x1b[2J\u202e\rb\n"); got != "a\t [2J  b\n" {
		t.Errorf("a terminal gets %q", got)
	}
}
