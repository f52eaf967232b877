package api

import (
	"net/url"
	"reflect"

	"cocoon-macos/internal/engine/filter"
	"cocoon-macos/internal/fault"
)

type filterQuery struct {
	Filter []string `json:"filter,omitempty" jsonschema:"give only what meets these conditions, each KEY=VALUE, such as name=^ci- or until=24h; repeat the parameter for several"`
}

// withFilter makes an operation whose query is a filterQuery. It is the only one with a parameter that may be repeated.
func withFilter[T any](keys filter.Keys[T], opFor func(filter.Filter[T]) operation) operation {
	op := opFor(filter.Filter[T]{})
	op.in = reflect.TypeFor[filterQuery]()
	op.run = func(c *call) error {
		query, err := url.ParseQuery(c.r.URL.RawQuery)
		if err != nil {
			return fault.Invalid.Errorf("the query is not valid: %w", err)
		}
		wanted, err := keys.Parse(query[string(filter.Field)])
		if err != nil {
			return err
		}
		query.Del(string(filter.Field))
		c.r.URL.RawQuery = query.Encode() // the operation refuses whatever is left
		return opFor(wanted).run(c)
	}
	return op
}

// listOp makes an operation that responds with those of a list's items that its filter matches.
func listOp[T any](keys filter.Keys[T], list func(*call, none) ([]T, error)) operation {
	return withFilter(keys, func(wanted filter.Filter[T]) operation {
		return jsonOp(func(c *call, in none) ([]T, error) {
			items, err := list(c, in)
			return wanted.Select(items), err
		})
	})
}
