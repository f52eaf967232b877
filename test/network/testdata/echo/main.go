// Echo runs in a guest and sends back what it gets on port 7000, by TCP and UDP.
package main

import (
	"io"
	"log"
	"net"
)

func main() {
	packets, err := net.ListenPacket("udp4", ":7000")
	if err != nil {
		log.Fatal(err)
	}
	go func() {
		buffer := make([]byte, 1<<16)
		for {
			if n, from, err := packets.ReadFrom(buffer); err == nil {
				_, _ = packets.WriteTo(buffer[:n], from)
			}
		}
	}()
	listener, err := net.Listen("tcp4", ":7000")
	for err == nil {
		var conn net.Conn
		if conn, err = listener.Accept(); err == nil {
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, conn)
			}()
		}
	}
	log.Fatal(err)
}
