package guest

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"cocoon-macos/internal/fault"
)

func TestEachKindOfLoginWorksAlone(t *testing.T) {
	signer, key := newKey(t)
	_, otherKey := newKey(t)
	keyOnly := ssh.ServerConfig{PublicKeyCallback: func(_ ssh.ConnMetadata, got ssh.PublicKey) (*ssh.Permissions, error) {
		return acceptIf(bytes.Equal(got.Marshal(), signer.PublicKey().Marshal()))
	}}
	interactive := ssh.ServerConfig{KeyboardInteractiveCallback: func(_ ssh.ConnMetadata, ask ssh.KeyboardInteractiveChallenge) (*ssh.Permissions, error) {
		answers, err := ask("", "", []string{"Password:"}, []bool{false})
		return acceptIf(err == nil && answers[0] == "secret")
	}}
	as := func(password string, key []byte) Login { return Login{User: "u", Password: password, Key: key} }
	second := func(first, second string) Login { return Login{User: "u", Password: first, SecondPassword: second} }
	fromWindows := []byte("\ufeff" + strings.ReplaceAll(string(key), "\n", "\r\n"))
	for name, c := range map[string]struct {
		server      ssh.ServerConfig
		good, wrong Login
	}{
		"password":                    {passwordIs("secret"), as("secret", nil), as("guess", nil)},
		"password after a key":        {passwordIs("secret"), as("secret", key), as("guess", key)},
		"keyboard-interactive":        {interactive, as("secret", nil), as("guess", nil)},
		"second password":             {passwordIs("secret"), second("guess", "secret"), second("guess", "guess again")},
		"second keyboard-interactive": {interactive, second("guess", "secret"), second("guess", "guess again")},
		"key":                         {keyOnly, as("", key), as("secret", otherKey)},
		"key saved from Windows":      {keyOnly, as("", fromWindows), as("secret", nil)},
	} {
		t.Run(name, func(t *testing.T) {
			target := fakeGuest{config: c.server}.start(t)
			target.Login = c.wrong
			if _, err := Wait(t.Context(), target); !errors.Is(err, ErrRefused) || strings.Contains(err.Error(), "guess") {
				t.Errorf("a wrong login gave %v", err)
			}
			target.Login = c.good
			client, err := Wait(t.Context(), target)
			check(t, err)
			check(t, client.Close())
		})
	}
}

func TestBadLoginsAreExplained(t *testing.T) {
	signer, _ := newKey(t)
	_, private, _ := ed25519.GenerateKey(nil)
	locked, err := ssh.MarshalPrivateKeyWithPassphrase(private, "", []byte("phrase"))
	check(t, err)
	for want, login := range map[string]Login{
		"user name is empty": {},
		"line break":         {User: "u", Password: "one\ntwo"},
		"passphrase":         {User: "u", Key: pem.EncodeToMemory(locked)},
		"public key":         {User: "u", Key: ssh.MarshalAuthorizedKey(signer.PublicKey())},
		"cannot be read":     {User: "u", Key: []byte("junk")},
	} {
		if err := login.Check(); fault.KindOf(err) != fault.Invalid || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestTheHostKeyIsPinnedAtTheFirstLogin(t *testing.T) {
	first := fakeGuest{config: passwordIs("secret")}.start(t)
	second := fakeGuest{config: passwordIs("secret")}.start(t)
	second.HostKeyFile = first.HostKeyFile
	refused := second
	refused.Login.Password = "guess"
	if _, err := Connect(t.Context(), refused); !errors.Is(err, ErrRefused) {
		t.Fatal(err)
	}
	for range 2 {
		client, err := Connect(t.Context(), first)
		check(t, err)
		check(t, client.Close())
	}
	if _, err := Wait(t.Context(), second); !errors.Is(err, errHostKey) || !strings.Contains(err.Error(), first.HostKeyFile) {
		t.Errorf("another guest's key gave %v", err)
	}
	if pinned, _ := os.ReadFile(first.HostKeyFile); bytes.Count(pinned, []byte("\n")) != 1 {
		t.Errorf("the file holds %q", pinned)
	}
}

func TestWaitOutlastsABoot(t *testing.T) {
	var logins, dials atomic.Int32
	target := fakeGuest{config: ssh.ServerConfig{PasswordCallback: func(ssh.ConnMetadata, []byte) (*ssh.Permissions, error) {
		return acceptIf(logins.Add(1) > 2)
	}}}.start(t)
	up := target.Dial
	target.Dial = func(ctx context.Context) (net.Conn, error) {
		ours, theirs := net.Pipe()
		switch dials.Add(1) {
		case 1: // no network yet, and a forward that accepts all the same
			return ours, nil
		case 2: // a network, but no sshd
			return ours, theirs.Close()
		case 3: // an sshd that is restarted
			go func() {
				_, _ = io.WriteString(theirs, "SSH-2.0-OpenSSH\r\n")
				_ = theirs.Close()
			}()
			return ours, nil
		}
		return up(ctx)
	}
	client, err := Wait(t.Context(), target)
	check(t, err)
	check(t, client.Close())
	if logins.Load() != 3 {
		t.Errorf("%d logins, want two refused and one accepted", logins.Load())
	}
}

func TestABootedGuestsRefusalIsFinal(t *testing.T) {
	for name, prepare := range map[string]func(*Target){
		"up for long": func(*Target) {},
		"logged in to before": func(target *Target) {
			target.Started = time.Now().Add(-time.Second)
			client, err := Connect(t.Context(), *target)
			check(t, err)
			check(t, client.Close())
		},
	} {
		var guesses atomic.Int32
		target := fakeGuest{config: ssh.ServerConfig{PasswordCallback: func(_ ssh.ConnMetadata, got []byte) (*ssh.Permissions, error) {
			right := string(got) == "secret"
			if !right {
				guesses.Add(1)
			}
			return acceptIf(right)
		}}}.start(t)
		prepare(&target)
		target.Login.Password = "guess"
		if _, err := Open(t.Context(), target); !errors.Is(err, ErrRefused) || guesses.Load() != 1 {
			t.Errorf("%s: %v after %d logins", name, err, guesses.Load())
		}
	}
}

func TestWaitSaysWhyItEnded(t *testing.T) {
	target := Target{Login: Login{User: "u"}, Dial: func(context.Context) (net.Conn, error) {
		return nil, fmt.Errorf("it crashed: %w", ErrGone)
	}}
	if _, err := Wait(t.Context(), target); !errors.Is(err, ErrGone) {
		t.Errorf("a VM that has ended gave %v", err)
	}
	ctx, cancel := context.WithCancelCause(t.Context())
	var dials atomic.Int32
	target.Dial = func(context.Context) (net.Conn, error) {
		if dials.Add(1) == 3 {
			cancel(context.DeadlineExceeded)
		}
		return nil, errors.New("the guest has no address yet")
	}
	if _, err := Wait(ctx, target); fault.KindOf(err) != fault.Timeout || !strings.Contains(err.Error(), "no address yet") {
		t.Errorf("a timeout gave %v", err)
	}
}

func TestShutdownTakesADroppedConnectionForSuccess(t *testing.T) {
	check(t, connectTo(t, func(_ string, stdout io.Writer) int {
		_, _ = io.WriteString(stdout, "asked\n")
		return -1
	}).asRoot().Shutdown(t.Context()))
	if err := connectTo(t, func(string, io.Writer) int { return 1 }).asRoot().Shutdown(t.Context()); err == nil {
		t.Error("a shutdown that failed was taken for done")
	}
}

// asRoot logs in as root, so that the fake guest need not imitate sudo.
func (c *Client) asRoot() *Client { return &Client{conn: c.conn, login: Login{User: "root"}} }
