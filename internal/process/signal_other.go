//go:build !linux

package process

import (
	"context"
	"errors"
	"os/exec"
	"syscall"
)

// DieWithParent does nothing here: only Linux offers it.
func DieWithParent(*exec.Cmd) {}

// Signal needs Linux.
func (ID) Signal(syscall.Signal) error { return errors.ErrUnsupported }

// Wait needs Linux.
func (ID) Wait(context.Context) error { return errors.ErrUnsupported }
