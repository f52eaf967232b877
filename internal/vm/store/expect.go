package store

import (
	"context"
	"errors"

	"cocoon-macos/internal/fault"
)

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
	case errors.Is(err, ErrMissing):
		return nil
	case err != nil:
		return err
	case record.VMID != vmid:
		return fault.Conflict.Errorf("the name %q now belongs to another VM, which was left as it is", name)
	}
	return nil
}
