// Command cocoon-macos runs macOS guests on x86 Linux.
package main

import (
	"os"

	"cocoon-macos/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
