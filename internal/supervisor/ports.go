package supervisor

import (
	"context"
	"io"
	"net"
	"os"
	"reflect"
	"slices"

	"cocoon-macos/internal/network"
)

// openPort is a host port that is being relayed.
type openPort struct {
	network.Port        // with the number that it got
	close        func() // frees the port at once, and ends its connections
}

// serves reports whether the port is what a setting asks for.
func (p openPort) serves(wanted network.Port) bool {
	if wanted.Host == 0 {
		wanted.Host = p.Host
	}
	return wanted == p.Port
}

// relayPort relays a bound port until it is closed or ctx ends.
func (s *supervisor) relayPort(ctx context.Context, port network.Port, socket *os.File) (openPort, error) {
	ctx, cancel := context.WithCancel(ctx)
	listener, err := s.startRelay(ctx, port, socket)
	if err != nil {
		cancel()
		return openPort{}, err
	}
	return openPort{Port: port, close: func() {
		cancel()
		_ = listener.Close()
	}}, nil
}

func (s *supervisor) startRelay(ctx context.Context, port network.Port, socket *os.File) (io.Closer, error) {
	if port.UDP {
		return s.serveUDP(ctx, socket, port.Guest)
	}
	listener, err := net.FileListener(socket)
	if err != nil {
		return nil, err
	}
	s.tasks.Go(func() { s.relayTCP(ctx, listener, port.Guest) })
	return listener, nil
}

// publish makes the open ports those that are wanted, and notes them in the run file. A port that stays keeps
// its number and its connections. If a new one cannot be bound, only those in its way have been closed.
func (s *supervisor) publish(ctx context.Context, wanted Ports) error {
	list := wanted.all()
	next := make([]openPort, len(list))
	spare := s.ports
	// Fixed ports choose first, since an automatic one would take any.
	for _, automatic := range []bool{false, true} {
		for i, port := range list {
			match := slices.IndexFunc(spare, func(open openPort) bool { return open.serves(*port) })
			if match >= 0 && (port.Host == 0) == automatic {
				next[i] = spare[match]
				spare = slices.Delete(spare, match, match+1)
			}
		}
	}
	for i, port := range list {
		if next[i].close != nil {
			continue
		}
		spare = closeIf(spare, func(open openPort) bool { return open.Host == port.Host && open.UDP == port.UDP })
		var err error
		if next[i], err = s.openPort(ctx, *port); err != nil {
			s.ports = slices.Concat(spare, slices.DeleteFunc(next, func(open openPort) bool { return open.close == nil }))
			return err
		}
	}
	closeIf(spare, func(openPort) bool { return true })
	s.ports = next
	return s.notePorts(wanted)
}

func (s *supervisor) openPort(ctx context.Context, port network.Port) (openPort, error) {
	socket, err := bindPort(&port)
	if err != nil {
		return openPort{}, err
	}
	defer socket.Close()
	return s.relayPort(ctx, port, socket)
}

// closeIf closes some ports, and returns the others.
func closeIf(ports []openPort, chosen func(openPort) bool) (others []openPort) {
	for _, port := range ports {
		if chosen(port) {
			port.close()
		} else {
			others = append(others, port)
		}
	}
	return others
}

// notePorts writes the run file, with the numbers that the wanted ports have got.
func (s *supervisor) notePorts(wanted Ports) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	bound := wanted.clone()
	for i, port := range bound.all() {
		*port = s.ports[i].Port
	}
	if reflect.DeepEqual(bound, s.run.Ports) {
		return nil
	}
	s.run.Ports = bound
	return s.run.Write(s.dir, s.folder)
}
