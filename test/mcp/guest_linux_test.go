package mcp

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"

	"cocoon-macos/test/harness"
)

type execResult struct {
	ExitCode       int `json:"exit_code"`
	Stdout, Stderr string
	StdoutCut      int `json:"stdout_bytes_cut"`
}

type filePart struct {
	Content    string
	Base64     bool
	NextOffset int `json:"next_offset"`
}

// shell runs a command that must succeed, and returns its trimmed output.
func shell(t *testing.T, a *harness.Agent, command string) string {
	t.Helper()
	result := decode[execResult](t, a.OK("exec", `{"command": `+quote(command)+`}`))
	if result.ExitCode != 0 {
		t.Fatalf("%s: %+v", command, result)
	}
	return strings.TrimSpace(result.Stdout)
}

// readAll reads a file part by part.
func readAll(t *testing.T, a *harness.Agent, path string) (content []byte, parts []filePart) {
	t.Helper()
	for offset := 0; ; {
		part := decode[filePart](t, a.OK("read_file", fmt.Sprintf(`{"path": %s, "offset": %d}`, quote(path), offset)))
		parts = append(parts, part)
		data := []byte(part.Content)
		if part.Base64 {
			data = harness.Must[[]byte](t)(base64.StdEncoding.DecodeString(part.Content))
		}
		content = append(content, data...)
		offset = part.NextOffset
		if offset == 0 {
			return content, parts
		}
	}
}

func TestInOneGuest(t *testing.T) {
	h := harness.New(t)
	h.SuspendedClone("base")
	a := h.Agent("--warm", "base", "--screenshot-width", "640")
	if made := decode[vm](t, a.OK("vm_create", `{"wait": 300}`)); !*made.Ready || made.Egress != "public" {
		t.Fatalf("the warm clone is %+v", made)
	}
	for _, c := range []struct {
		name string
		test func(*testing.T, *harness.Agent)
	}{
		{"commands", commands},
		{"cancellation", cancellation},
		{"egress", egress},
		{"files", files},
		{"pictures", pictures},
		{"pointer", pointer},
		{"keyboard", keyboard},
		{"text", text},
	} {
		t.Run(c.name, func(t *testing.T) { c.test(t, a.In(t)) })
	}
	t.Run("the source", func(t *testing.T) {
		a, h := a.In(t), h.In(t)
		a.Refused("you have no vm", "vm_start", on("base", ""))
		h.OK("vm", "clone", "--warm", "base", "--name", "spare")
		h.OK("vm", "rm", "base")
		h.OK("vm", "clone", "--warm", "spare", "--name", "base")
		a.Refused("has been removed", "vm_create", `{}`)
	})
}

func commands(t *testing.T, a *harness.Agent) {
	got := decode[execResult](t, a.OK("exec", `{"command": "cat; pwd; id -u; echo '<é>' >&2; exit 7", "stdin": "in\n", "workdir": "/tmp", "sudo": true}`))
	expect(t, "the result", got, execResult{ExitCode: 7, Stdout: "in\n/tmp\n0\n", Stderr: "<é>\n"})

	long := decode[execResult](t, a.OK("exec", `{"command": "printf start; head -c 200000 /dev/zero | tr '\\0' x; printf end"}`))
	const cut = len("start") + 200000 + len("end") - 16384
	expect(t, "the bytes cut", long.StdoutCut, cut)
	expect(t, "what is kept", strings.ReplaceAll(long.Stdout, "x", ""), fmt.Sprintf("start\n[%d bytes cut]\nend", cut))

	a.Refused("at the guest's", "exec", `{"command": "true", "desktop": true}`)
	a.Refused("`command` is empty", "exec", `{"command": " "}`)
	a.Refused("`timeout` is in seconds", "exec", `{"command": "true", "timeout": 120000}`)
	a.Refused("larger `timeout`", "exec", `{"command": "sleep 600", "timeout": 0.2}`)
}

func cancellation(t *testing.T, a *harness.Agent) {
	_, cancel := begin(t, a, "exec", `{"command": "sleep 600 & echo $! >sleeper; echo begun; wait"}`)
	a.AwaitProgress("has printed")
	const state = `kill -0 "$(cat sleeper)" 2>/dev/null && echo runs || echo ended`
	harness.Eventually(t, "the command to run", func() bool { return shell(t, a, state) == "runs" })
	cancel()
	harness.Eventually(t, "the command to end", func() bool { return shell(t, a, state) == "ended" })
}

func egress(t *testing.T, a *harness.Agent) {
	listener := harness.Must[net.Listener](t)(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	port := netip.MustParseAddrPort(listener.Addr().String()).Port()
	connect := fmt.Sprintf(`{"command": ": </dev/tcp/10.0.2.2/%d"}`, port) // the guest's address for the host's loopback
	const told = "the network refused"
	harness.Eventually(t, "word of the refusal", func() bool {
		answer := a.OK("exec", connect)
		if decode[execResult](t, answer).ExitCode == 0 {
			t.Fatal("the guest reached the host")
		}
		return strings.Contains(answer.Text(), told) && strings.Contains(answer.Text(), "the operator's setting allow=")
	})
	expect(t, "it is told again", strings.Contains(a.OK("exec", connect).Text(), told), false)
}

func files(t *testing.T, a *harness.Agent) {
	text := strings.Repeat("€", 12000) // a part ends inside a character
	a.OK("write_file", `{"path": "~/new folder/$(it's).txt", "content": `+quote(text)+`}`)
	content, parts := readAll(t, a, "new folder/$(it's).txt")
	if string(content) != text || len(parts) != 2 || parts[0].Base64 || parts[1].Base64 {
		t.Errorf("the text came back as %d bytes in %d parts", len(content), len(parts))
	}

	binary := []byte{0, 0xff, '\n', 0xc3}
	a.OK("write_file", `{"path": "/etc/data", "sudo": true, "mode": "0604", "base64": true, "content": `+quote(base64.StdEncoding.EncodeToString(binary))+`}`)
	if content, _ := readAll(t, a, "/etc/data"); !bytes.Equal(content, binary) {
		t.Errorf("the bytes came back as %q", content)
	}
	expect(t, "its mode and owner", shell(t, a, "stat -c '%a %u' /etc/data"), "604 0")
	expect(t, "an endless file's next offset", decode[filePart](t, a.OK("read_file", `{"path": "/dev/zero"}`)).NextOffset, 32768)

	a.Refused("does not exist in the guest", "read_file", `{"path": `+quote(harness.BlankDisk(t))+`}`)
	a.Refused("list the folder with exec", "read_file", `{"path": "/etc"}`)
	a.Refused("which has 4 bytes", "read_file", `{"path": "/etc/data", "offset": 5}`)
	a.Refused("`sudo` does it as root", "write_file", `{"path": "/etc/data", "content": ""}`)
	a.Refused("not base64", "write_file", `{"path": "f", "content": "a b", "base64": true}`)
	a.Refused("`mode` is three octal digits", "write_file", `{"path": "f", "content": "", "mode": "4755"}`)
	a.Refused("the limit is 1MiB", "write_file", `{"path": "f", "content": `+quote(strings.Repeat("x", 1<<20+1))+`}`)
}
