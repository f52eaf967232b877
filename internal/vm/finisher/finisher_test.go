package finisher

import (
	"os"
	"os/exec"
	"testing"
	"time"

	"cocoon-macos/internal/state"
)

func TestAFinisherActsOnceItIsHandedOver(t *testing.T) {
	said, says, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer said.Close()
	defer says.Close()
	f := &Finisher{cmd: exec.Command("sh", "-c", "cat >/dev/null; echo acted"), lock: &state.Lock{}}
	f.cmd.Stdout = says
	if err := f.start(nil); err != nil {
		t.Fatal(err)
	}
	f.HandOver()
	if err := said.SetReadDeadline(time.Now().Add(time.Minute)); err != nil {
		t.Fatal(err)
	}
	if _, err := said.Read(make([]byte, 1)); err != nil {
		t.Errorf("the finisher did not act: %v", err)
	}
}
