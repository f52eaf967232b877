// Package lab builds networks of namespaces on Linux, so that tests make nothing on the machine's own.
package lab
