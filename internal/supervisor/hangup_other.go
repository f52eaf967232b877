//go:build !linux

package supervisor

func hungUp(uintptr) bool { return false }
