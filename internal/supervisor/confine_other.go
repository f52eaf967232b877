//go:build !linux

package supervisor

import (
	"errors"
	"os"

	"cocoon-macos/internal/network"
)

func onDisposableThread(work func()) { go work() }

func confineThread(string, network.Attachment, bool) error { return errors.ErrUnsupported }

func secretFile(string) (*os.File, error) { return nil, errors.ErrUnsupported }
