package node

import (
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vocab"
)

func configOf(t *testing.T, line string) (*config, error) {
	t.Helper()
	var f flags
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	f.add(set)
	if err := set.Parse(strings.Fields("--kubeconfig x --listen 127.0.0.1 --name a --reserve-cpu 0 --reserve-memory 0 --cocoon-macos /bin/sh " + line)); err != nil {
		t.Fatal(err)
	}
	return f.config(t.Context())
}

func TestABadFlagIsNamed(t *testing.T) {
	for _, line := range []string{
		"--listen=", "--listen=0.0.0.0:1", "--listen=localhost", "--name=My_Mac", "--slots=0", "--reserve-cpu=-1", "--reserve-cpu=100000",
		"--reserve-memory=lots", "--reserve-memory=100T", "--label=a/b/c=d", "--label=kubernetes.io/os=linux", "--network=tap", "--network=bridge",
		"--network=", "--cni-conf-dir=/x", "--tls-cert=x", "--accel=fast", "--ssh-key=/missing", "--opencore=/missing", "--cocoon-macos=/missing",
		"--wait-timeout=0", "--wait-timeout=soon",
	} {
		name, _, _ := strings.Cut(line, "=")
		_, err := configOf(t, line)
		if fault.KindOf(err) != fault.Invalid || !strings.Contains(vocab.Explain(forOperator(t.Context()), err), name) {
			t.Errorf("%s gave %v", line, err)
		}
	}
}

func TestDefaults(t *testing.T) {
	t.Setenv("COCOON_MACOS_ACCEL", "auto")
	c, err := configOf(t, "")
	if err != nil || c.listen.String() != "127.0.0.1:10260" || !accelIs(c, spec.KVM) || c.networks[0].name != "user" || !c.networks[1].offline {
		t.Fatalf("got %+v and %v", c, err)
	}
	if c.waitTimeout != 30*time.Minute {
		t.Errorf("a guest gets %s to boot", c.waitTimeout)
	}
}

func accelIs(c *config, want spec.Accel) bool {
	accel, _ := spec.Accelerator.In(c.settings)
	return accel == want
}
