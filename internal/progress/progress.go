// Package progress carries the state of a long transfer to whichever front shows it.
package progress

import (
	"fmt"

	"cocoon-macos/internal/size"
)

// Update is the state of one transfer.
type Update struct {
	Label string `json:"label" jsonschema:"what is being done, such as pulling sha256:1a2b3c4d5e6f"`
	Done  int64  `json:"done" jsonschema:"the bytes done so far"`
	Total int64  `json:"total" jsonschema:"the bytes in all; 0 while unknown"`
}

// Func receives updates, often and from any goroutine; it must be quick. It may be nil.
type Func func(Update)

// Report sends one update.
func (f Func) Report(label string, done, total int64) {
	if f != nil {
		f(Update{Label: label, Done: done, Total: total})
	}
}

// Amount says how far the transfer is, such as "2GiB of 16GiB (12%)".
func (u Update) Amount() string {
	if u.Total <= 0 {
		return size.Format(u.Done)
	}
	return fmt.Sprintf("%s of %s (%d%%)", size.Format(u.Done), size.Format(u.Total), 100*u.Done/u.Total)
}
