package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/vocab"
)

// errorDetail is an error as clients get it.
type errorDetail struct {
	Kind    fault.Kind  `json:"kind" jsonschema:"the sort of error, which also decides the HTTP status; test this, not the message"`
	Message string      `json:"message" jsonschema:"what went wrong, for people to read"`
	Field   vocab.Field `json:"field,omitempty" jsonschema:"the field of the request that is at fault, or that is the remedy"`
}

type errorBody struct {
	Error    errorDetail `json:"error" jsonschema:"why the request failed"`
	Warnings []string    `json:"warnings,omitempty" jsonschema:"other problems that came up before it failed"`
}

// httpError is an error that has an HTTP status but no fault.Kind, such as a missing token.
type httpError struct {
	error
	status int
}

func httpErrorf(status int, format string, args ...any) error {
	return httpError{fmt.Errorf(format, args...), status}
}

type errorKind struct {
	kind   fault.Kind
	status int
}

// errorKinds pairs each kind of error with its status: first those of package fault, then those of httpError.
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
		{"precondition_failed", http.StatusPreconditionFailed},
		{"too_large", http.StatusRequestEntityTooLarge},
		{"busy", http.StatusTooManyRequests},
		{"cancelled", http.StatusServiceUnavailable},
	}
}

// classify returns an error's HTTP status, and what the client is told of it.
func classify(ctx context.Context, err error) (int, errorDetail) {
	if isFailedPrecondition(err) {
		err = httpError{err, http.StatusPreconditionFailed}
	}
	matches := func(k errorKind) bool { return k.kind == fault.KindOf(err) }
	if withStatus, ok := errors.AsType[httpError](err); ok {
		matches = func(k errorKind) bool { return k.status == withStatus.status }
	}
	detail := errorDetail{Kind: fault.Failed, Message: vocab.Explain(ctx, err), Field: vocab.FieldOf(err)}
	for _, k := range errorKinds() {
		if matches(k) {
			detail.Kind = k.kind
			return k.status, detail
		}
	}
	return http.StatusInternalServerError, detail
}
