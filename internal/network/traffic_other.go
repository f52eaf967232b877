//go:build !linux

package network

import "errors"

// Traffic needs Linux.
func (Attachment) Traffic() (received, sent int64, err error) { return 0, 0, errors.ErrUnsupported }
