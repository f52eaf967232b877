package api

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"cocoon-macos/internal/fault"
	"cocoon-macos/test/harness"
)

// follow opens the event stream, and returns a function that reads the next event after the inventory.
func follow(t *testing.T, f fixture) func() changeEvent {
	t.Helper()
	stream := bufio.NewReader(f.open("GET /v1/events", nil).Body)
	next := func() (e changeEvent) {
		t.Helper()
		for {
			if data, ok := strings.CutPrefix(harness.Must[string](t)(stream.ReadString('\n')), "data: "); ok {
				harness.Check(t, json.Unmarshal([]byte(data), &e))
				return e
			}
		}
	}
	if first := next(); first.Type != "inventory" || first.Inventory.VMs == nil || first.Inventory.Images == nil {
		t.Fatalf("the first event is %+v", first)
	}
	return next
}

func TestAFailureAfterTheStatusIsNotTakenForSuccess(t *testing.T) {
	s := serve(t, Config{})
	run := func(op operation) (string, error) {
		server := httptest.NewServer(s.routeHandler(route{op: op.withoutToken()}))
		defer server.Close()
		response, err := server.Client().Get(server.URL)
		harness.Check(t, err)
		body, err := io.ReadAll(response.Body)
		return string(body), err
	}
	if _, err := run(rawOp(bytesType, func(c *call, _ none) error {
		_, _ = c.Write([]byte("half"))
		return fault.Timeout.Errorf("late")
	})); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("half a download ended with %v", err)
	}
	body, err := run(jsonOp(func(c *call, _ none) (exit, error) {
		return exit{}, errors.Join(writeLine(c, line[none]{Stdout: "half"}), fault.Timeout.Errorf("late"))
	}).responding(linesType))
	if want := `{"stdout":"half"}` + "\n" + `{"error":{"kind":"timeout","message":"late"}}` + "\n"; body != want || err != nil {
		t.Errorf("half a stream is %q, %v", body, err)
	}
}

// However output is cut up, it arrives byte for byte, and text arrives as text.
func FuzzOutput(f *testing.F) {
	f.Add([]byte("naïve 日本語 🍎\n"), uint8(0))
	f.Add([]byte("a\xff\xe2\x82b\xf0\x9f"), uint8(2))
	f.Fuzz(func(t *testing.T, data []byte, step uint8) {
		var got []byte
		out := &output{send: func(l line[none]) error {
			var read line[none]
			harness.Check(t, json.Unmarshal(harness.Must[[]byte](t)(json.Marshal(l)), &read))
			got = append(got, read.Stdout...)
			got = append(got, read.StdoutBase64...)
			if utf8.Valid(data) && read.StdoutBase64 != nil {
				t.Errorf("text came as base64: %q", read.StdoutBase64)
			}
			return nil
		}}
		for chunk := range slices.Chunk(data, int(step)+1) {
			harness.Must[int](t)(out.Write(chunk))
		}
		harness.Check(t, out.Close())
		if !bytes.Equal(got, data) {
			t.Errorf("%q arrived as %q", data, got)
		}
	})
}
