//go:build linux

// Command cocoon-macos-node makes a host a Kubernetes node whose pods are macOS VMs.
package main

import (
	"os"

	"cocoon-macos/internal/node"
)

func main() { os.Exit(node.Main(os.Args[1:])) }
