package api

import (
	"errors"
	"fmt"
	"net/http"

	"cocoon-macos/internal/fault"
)

// failure is an error as clients get it.
type failure struct {
	Kind    fault.Kind `json:"kind"`
	Message string     `json:"message"`
}

type errorBody struct {
	Error failure `json:"error"`
}

// refusalError is a failure that only HTTP has.
type refusalError struct {
	error
	status int
}

func refuse(status int, format string, args ...any) error {
	return refusalError{fmt.Errorf(format, args...), status}
}

type errorKind struct {
	kind   fault.Kind
	status int
}

// errorKinds pairs each kind of error with its status: the CLI's, and then the refusals.
func errorKinds() []errorKind {
	return []errorKind{
		{fault.Invalid, http.StatusBadRequest},
		{fault.NotFound, http.StatusNotFound},
		{fault.Conflict, http.StatusConflict},
		{fault.Timeout, http.StatusGatewayTimeout},
		{fault.Failed, http.StatusInternalServerError},
		{"unauthorized", http.StatusUnauthorized},
		{"forbidden", http.StatusForbidden},
		{"wrong_method", http.StatusMethodNotAllowed},
		{"too_large", http.StatusRequestEntityTooLarge},
		{"busy", http.StatusTooManyRequests},
		{"cancelled", http.StatusServiceUnavailable},
	}
}

func classify(err error) (int, failure) {
	refusal, refused := errors.AsType[refusalError](err)
	for _, k := range errorKinds() {
		if refused && k.status == refusal.status || !refused && k.kind == fault.KindOf(err) {
			return k.status, failure{k.kind, err.Error()}
		}
	}
	return http.StatusInternalServerError, failure{fault.Failed, err.Error()}
}
