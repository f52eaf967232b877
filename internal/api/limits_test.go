package api

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"cocoon-macos/test/harness"
)

func TestClientsWithNoTokenShutNobodyOut(t *testing.T) {
	for name, c := range map[string]struct {
		count int
		sent  string
	}{
		"silent":         {maxConnections + 52, ""},
		"answered":       {maxConnections + 52, "GET /v1/vms HTTP/1.1\r\nHost: localhost\r\n\r\n"},
		"half a sign-in": {maxAnonymous, "POST /v1/session HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{"},
		"long headers":   {200, "GET / HTTP/1.1\r\nPadding: " + strings.Repeat("a", 30<<10)},
	} {
		t.Run(name, func(t *testing.T) {
			f := serve(t, Config{}, func(s *Server) { s.timeouts = timeouts{} }) // so that only a limit closes a connection
			events := bufio.NewReader(f.open("GET /v1/events", nil).Body)
			closed := make(chan struct{}, c.count)
			for range c.count {
				conn := harness.Must[net.Conn](t)(net.DialTimeout("tcp", f.Addr().String(), harness.Patience))
				t.Cleanup(func() { _ = conn.Close() })
				_, _ = io.WriteString(conn, c.sent) // it may have been closed already
				go func() {
					_, _ = io.Copy(io.Discard, conn)
					closed <- struct{}{}
				}()
			}
			select {
			case <-closed:
			case <-time.After(harness.Patience):
				t.Fatal("no connection was closed to make room")
			}
			f.expect(201, "", "POST /v1/images/import?ref=a", blankDisk(t))
			for line := ""; !strings.Contains(line, "image.created"); {
				line = harness.Must[string](t)(events.ReadString('\n')) // the stream has outlived the flood
			}
		})
	}
}

func TestStalledBodiesShareOneBudget(t *testing.T) {
	const line = "POST /v1/gc"
	f := serve(t, Config{})
	large := `{"dry_run": true}` + strings.Repeat(" ", 1<<20)
	var stalled []net.Conn
	for range maxLargeBodies / maxBody {
		stalled = append(stalled, f.begin(line, maxBody, strings.Repeat(" ", 2*smallBody)))
	}
	harness.Eventually(t, "the budget to be used up", func() bool {
		if f.open(line, strings.NewReader(large)).StatusCode == http.StatusTooManyRequests {
			return true
		}
		// That request may have taken the room of a stalled one.
		stalled = append(stalled, f.begin(line, maxBody, strings.Repeat(" ", 2*smallBody)))
		return false
	})
	f.expect(429, "64MiB of bodies", line, large)
	f.expect(200, "freed", line, `{"dry_run": true}`)
	for _, conn := range stalled {
		harness.Check(t, conn.Close())
	}
	harness.Eventually(t, "the whole budget to be free", func() bool { return f.largeBodies.TryAcquire(maxLargeBodies) })
	f.largeBodies.Release(maxLargeBodies)
	f.expect(200, "freed", line, large)
}

func TestATypeErrorNamesTheFieldAndItsType(t *testing.T) {
	f := serve(t, Config{})
	for _, c := range []struct{ route, body, want string }{
		{"exec", `{"command": ["ls", 1]}`, "command must be an array of strings"},
		{"exec", `{"env": {"A": 1}}`, "env must be an object of strings"},
		{"exec", `{"ENV": ["A=1"]}`, "env must be an object of strings"},
		{"exec", `{"stdin_base64": "a!"}`, "stdin_base64 must be a string of base64"},
		{"exec", `{"stdin_base64": [300]}`, "stdin_base64 must be a string of base64"},
		{"exec", `{"timeout": true}`, "timeout must be a string or a number"},
		{"click", `{"x": 1.5}`, "x must be a whole number"},
		{"click", `{"drag_to": [1, 2]}`, "drag_to must be an object"},
		{"click", `{"drag_to": {"x": 1, "y": "2"}}`, "drag_to.y must be a whole number"},
		{"clone", `{"labels": {"a": 1}}`, "labels must be an object of strings"},
	} {
		f.expect(400, "invalid: "+c.want, "POST /v1/vms/a/"+c.route, c.body)
	}
	f.expect(400, "width must be a whole number", "GET /v1/vms/a/screenshot?width=1.5", "")
}

// The words of each error are held to the type that the OpenAPI document gives the field.
func TestEveryFieldsTypeErrorAgreesWithItsSchema(t *testing.T) {
	words := map[string]string{
		"string": "a string", "integer": "a whole number", "boolean": "true or false", "array": "an array of ", "object": "an object",
	}
	f := serve(t, Config{})
	checked := 0
	for _, rt := range f.routes() {
		method, _, _ := strings.Cut(rt.pattern, " ")
		for name, schema := range newSchemas().ofRequest(rt.op.in).Properties {
			kind := schema.Type
			for _, other := range schema.Types {
				if kind == "" && other != "null" {
					kind = other
				}
			}
			want := fmt.Sprintf("invalid: %s must be %s", name, words[kind])
			switch {
			case rt.op.upload == formType: // its JSON is in a part, and is decoded as a body is
				continue
			case rt.op.takesJSON(method):
				f.expect(400, want, example(rt.pattern), fmt.Sprintf(`{%q: [[true]]}`, name))
			case kind != "string" && kind != "array": // any text in a query has these types
				f.expect(400, want, example(rt.pattern)+"?"+name+"=wrong", "")
			}
			checked++
		}
	}
	if checked < 100 {
		t.Errorf("only %d fields were found", checked)
	}
}
