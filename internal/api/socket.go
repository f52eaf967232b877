package api

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"

	"cocoon-macos/internal/fault"
)

// socketProtocol is what a browser offers beside its token, so that the answer need not repeat that.
const socketProtocol = "binary"

// bridge copies bytes between a WebSocket and a VM until either ends.
func bridge(x *exchange, dial func(ctx context.Context, name string) (net.Conn, error)) error {
	if !strings.EqualFold(x.r.Header.Get("Upgrade"), "websocket") {
		return fault.Invalid.Errorf("this route is a WebSocket; ask for an upgrade, over HTTP/1.1")
	}
	machine, err := dial(x.ctx, x.name)
	if err != nil {
		return err
	}
	defer machine.Close()
	// site.check has held Origin to a stricter rule than the library's, and one that knows the proxy.
	ws, err := websocket.Accept(x.w, x.r, &websocket.AcceptOptions{Subprotocols: []string{socketProtocol}, InsecureSkipVerify: true})
	if x.status = http.StatusSwitchingProtocols; err != nil {
		x.status = http.StatusBadRequest // Accept has answered
		return nil
	}
	ctx, cancel := context.WithCancel(x.ctx)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = machine.Close() })()
	client := websocket.NetConn(ctx, ws, websocket.MessageBinary)
	var copying sync.WaitGroup
	copying.Go(func() {
		defer cancel()
		_, _ = io.Copy(machine, client)
		_, _ = io.Copy(io.Discard, client) // a VM that takes no more may still have last words
	})
	copying.Go(func() {
		defer cancel()
		keepAlive(ctx, ws)
	})
	_, _ = io.Copy(client, machine)
	_ = ws.Close(websocket.StatusNormalClosure, "") // client.Close first cancels the read, which drops the connection
	cancel()
	copying.Wait()
	return nil
}

// keepAlive returns when the client stops answering, which frees its slot.
func keepAlive(ctx context.Context, ws *websocket.Conn) {
	for beat := time.Tick(heartbeat); ; {
		select {
		case <-ctx.Done():
			return
		case <-beat:
		}
		patience, cancel := context.WithTimeout(ctx, stallTimeout)
		err := ws.Ping(patience)
		if cancel(); err != nil {
			return
		}
	}
}
