// Probe runs in the stand-in guest, and tries its network. It prints what it heard, or the error.
//
//	probe tcp|udp ADDRESS...   says one line to each, and prints the first line of each answer
//	probe hold ADDRESS         prints the greeting, and then how the connection ended
//	probe send|receive ADDRESS moves zeros until the other end stops, and prints their count
//	probe flood ADDRESS ZONE   opens all the flows that it can, prints their count, and keeps them until its input ends
//	probe spray ADDRESS        sends datagrams without end
package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const patience = time.Minute

func main() {
	verb, args := os.Args[1], os.Args[2:]
	switch verb {
	case "tcp", "udp":
		for _, address := range args {
			fmt.Println(hear(verb, address))
		}
	case "hold":
		hold(args[0])
	case "send", "receive":
		move(verb, args[0])
	case "flood":
		flood(args[0], args[1])
	case "spray":
		spray(args[0])
	}
}

func mustDial(network, address string) net.Conn {
	conn, err := net.DialTimeout(network, address, patience)
	if err != nil {
		fmt.Println(cause(err))
		os.Exit(1)
	}
	return conn
}

// cause returns the end of an error's text, such as "connection refused".
func cause(err error) string {
	text := err.Error()
	return strings.TrimSpace(text[strings.LastIndexByte(text, ':')+1:])
}

func hear(network, address string) string {
	conn, err := net.DialTimeout(network, address, patience)
	if err != nil {
		return cause(err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(patience))
	_, _ = io.WriteString(conn, "hello\n")
	line, err := bufio.NewReader(conn).ReadString('\n')
	if err != nil {
		return cause(err)
	}
	return strings.TrimSpace(line)
}

func hold(address string) {
	conn := mustDial("tcp", address)
	_, err := io.Copy(os.Stdout, conn)
	if err == nil {
		err = io.EOF
	}
	fmt.Println(cause(err))
}

func move(verb, address string) {
	conn := mustDial("tcp", address)
	step := conn.Read
	if verb == "send" {
		step = conn.Write
	}
	block := make([]byte, 256<<10)
	total := 0
	for {
		size, err := step(block)
		total += size
		if err != nil {
			fmt.Println(total)
			return
		}
	}
}

// flood fills every connection, and reads from none.
func flood(address, zone string) {
	const connections, datagramFlows, names, atOnce = 1500, 2000, 10000, 16
	block := make([]byte, 32<<10)
	var opened atomic.Int32
	var kept sync.Map
	inParallel(connections, atOnce, func(i int) {
		conn, err := net.DialTimeout("tcp", address, patience)
		if err != nil {
			return
		}
		opened.Add(1)
		kept.Store(i, conn)
		_ = conn.(*net.TCPConn).SetReadBuffer(len(block)) // the guest's own memory is small
		_ = conn.(*net.TCPConn).SetWriteBuffer(len(block))
		go func() {
			for _, err := conn.Write(block); err == nil; _, err = conn.Write(block) {
			}
		}()
	})
	inParallel(datagramFlows, atOnce, func(int) {
		if conn, err := net.Dial("udp", address); err == nil {
			_, _ = conn.Write(block[:1000])
			_ = conn.Close()
		}
	})
	inParallel(names, atOnce, func(i int) {
		_, _ = net.ResolveIPAddr("ip4", fmt.Sprintf("%060d.%060d.%s.", i, i, zone))
	})
	fmt.Println(opened.Load())
	_, _ = io.Copy(io.Discard, os.Stdin)
	kept.Clear()
}

func inParallel(count, atOnce int, step func(i int)) {
	var workers sync.WaitGroup
	for worker := range atOnce {
		workers.Go(func() {
			for i := worker; i < count; i += atOnce {
				step(i)
			}
		})
	}
	workers.Wait()
}

func spray(address string) {
	conn := mustDial("udp", address)
	block := make([]byte, 1400)
	for {
		_, _ = conn.Write(block)
	}
}
