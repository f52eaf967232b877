//go:build linux

// Command manpages writes a manual page for each command. It is not shipped.
package main

import (
	"log"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"

	"cocoon-macos/internal/cli"
	"cocoon-macos/internal/node"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: manpages FOLDER VERSION")
	}
	header := &doc.GenManHeader{Section: "1", Source: "cocoon-macos " + os.Args[2], Manual: "cocoon-macos manual"}
	for _, root := range []*cobra.Command{cli.Root(), node.Root()} {
		root.DisableAutoGenTag = true
		root.InitDefaultCompletionCmd()
		if err := doc.GenManTree(root, header, os.Args[1]); err != nil {
			log.Fatal(err)
		}
	}
}
