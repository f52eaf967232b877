package guest

import (
	"context"
	"io"
	"net"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func TestALongBootCostsOneConnectionAndNoDelay(t *testing.T) {
	const networkUp, listening, greeting = 61 * time.Second, 63 * time.Second, 9 * time.Second
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		connections := 0
		dial := func(ctx context.Context) (net.Conn, error) {
			select {
			case <-ctx.Done():
				return nil, ctx.Err()
			case <-time.After(networkUp - time.Since(began)):
			}
			if time.Since(began) < listening {
				return nil, syscall.ECONNREFUSED
			}
			connections++
			ours, theirs := net.Pipe()
			time.AfterFunc(greeting, func() { _, _ = io.WriteString(theirs, "SSH-2.0-OpenSSH\r\n") })
			return ours, nil
		}
		conn, err := WaitForBanner(t.Context(), Target{Dial: dial, Started: began})
		check(t, err)
		check(t, conn.Close())
		if late := time.Since(began) - listening - greeting; late > redialPause || connections != 1 {
			t.Errorf("sshd was reached %s late, with %d connections", late, connections)
		}
	})
}

func TestAGuestThatIsSlowToAcceptIsReached(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dial := func(ctx context.Context) (net.Conn, error) {
			select {
			case <-ctx.Done():
				return nil, ctx.Err()
			case <-time.After(7 * time.Second):
			}
			ours, theirs := net.Pipe()
			go func() { _, _ = io.WriteString(theirs, "SSH-2.0-OpenSSH\r\n") }()
			return ours, nil
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		conn, err := WaitForBanner(ctx, Target{Dial: dial})
		check(t, err)
		check(t, conn.Close())
	})
}
