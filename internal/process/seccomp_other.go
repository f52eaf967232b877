//go:build !linux || !amd64

package process

import "errors"

func restrictCalls() error { return errors.New("confining a process needs x86-64 Linux") }
