//go:build !linux || !amd64

package process

import "errors"

var errNoSeccomp = errors.New("confining a process needs x86-64 Linux")

func restrictCalls() error { return errNoSeccomp }

// ForbidFileChanges needs x86-64 Linux.
func ForbidFileChanges() error { return errNoSeccomp }
