package network

import (
	"io"
	"net"
	"testing"
)

func TestTrafficIsCountedFromTheGuestsSide(t *testing.T) {
	const upload = 200_000
	a := attach(t, isolated(t, ""), cniConfig(t, onBridge))
	guest := plugGuest(t, a)
	guest.shell("ip link set en0 mtu 1400; ip addr add " + a.IP.String() + "/24 dev en0")
	listener := must(net.Listen("tcp4", "10.7.0.1:0"))(t)
	defer listener.Close()
	var sender net.Conn
	check(t, inNamespace(guest.netns, func() (err error) {
		sender, err = net.DialTimeout("tcp4", listener.Addr().String(), testTimeout)
		return err
	}))
	receiver := must(listener.Accept())(t)
	defer receiver.Close()
	go func() {
		_, _ = sender.Write(make([]byte, upload)) // a failure shows in the counts
		_ = sender.Close()
	}()
	must(io.Copy(io.Discard, receiver))(t)

	received, sent, err := a.Traffic()
	if err != nil || sent < upload || received == 0 || received > upload/4 {
		t.Errorf("after an upload of %d bytes the guest has received %d and sent %d (%v)", upload, received, sent, err)
	}
}
