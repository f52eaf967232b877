package api

import (
	"encoding/json"
	"reflect"
)

// sizeText is a size, written as for the CLI's flag or as a JSON number.
type sizeText string

func (s *sizeText) UnmarshalJSON(data []byte) error {
	var number json.Number
	if json.Unmarshal(data, (*string)(s)) == nil {
		return nil
	}
	if json.Unmarshal(data, &number) != nil {
		return &json.UnmarshalTypeError{Type: reflect.TypeFor[sizeText]()}
	}
	*s = sizeText(number)
	return nil
}
