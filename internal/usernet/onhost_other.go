//go:build !linux

package usernet

import "net/netip"

func isOnHost(netip.Addr) bool { return true }
