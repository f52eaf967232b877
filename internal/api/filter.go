package api

import "cocoon-macos/internal/engine/filter"

type filterQuery struct {
	Filter []string `json:"filter,omitempty" jsonschema:"give only what meets these conditions, each KEY=VALUE, such as name=^ci-; repeat the parameter for several"`
}

// listOp makes an operation that responds with those of a list's items that its filter matches.
func listOp[T any](keys filter.Keys[T], list func(*call, none) ([]T, error)) operation {
	return jsonOp(func(c *call, in filterQuery) ([]T, error) {
		wanted, err := keys.Parse(in.Filter)
		if err != nil {
			return nil, err
		}
		items, err := list(c, none{})
		return wanted.Select(items), err
	})
}
