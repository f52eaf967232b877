// Command nfsserver serves the folder in its argument on the listener that it gets as descriptor 3.
package main

import (
	"context"
	"log"
	"net"
	"os"

	"cocoon-macos/internal/nfs"
)

func main() {
	root, err := os.OpenRoot(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	listener, err := net.FileListener(os.NewFile(3, "listener"))
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(nfs.Serve(context.Background(), listener, nfs.Share{Root: root, ID: "bench"}))
}
