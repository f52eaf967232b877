package store

import (
	"cmp"
	"context"
	"errors"

	"cocoon-macos/internal/fault"
)

// ErrReplaced marks the refusal to act on a name that another VM has taken.
var ErrReplaced = errors.New("now belongs to another VM")

// UnreadableID is the vmid to expect of a VM whose record is too damaged to show one.
const UnreadableID = "unreadable"

type expectedKey struct{ name string }

// Expecting returns a context in which the name stands only for the VM with this vmid.
// Lock refuses any other VM of that name, and so does every verb that changes one. An empty vmid expects nothing.
func Expecting(ctx context.Context, name, vmid string) context.Context {
	if vmid == "" {
		return ctx
	}
	return context.WithValue(ctx, expectedKey{name}, vmid)
}

// CheckExpected fails if the name belongs to another VM than ctx expects. A missing VM is left to the verb to report.
func (s *Store) CheckExpected(ctx context.Context, name string) error {
	vmid, expected := ctx.Value(expectedKey{name}).(string)
	if !expected {
		return nil
	}
	record, err := s.ReadToShow(name)
	switch {
	case errors.Is(err, ErrMissing), cmp.Or(record.VMID, UnreadableID) == vmid:
		return nil
	case err != nil:
		return err
	}
	return fault.Conflict.Errorf("the name %q %w, which was left as it is", name, ErrReplaced)
}
