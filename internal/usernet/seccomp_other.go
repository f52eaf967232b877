//go:build !linux || !amd64

package usernet

import "errors"

func restrictCalls() error { return errors.New("the user network needs x86-64 Linux") }
