package remote

import (
	"fmt"
	"net/http"

	"cocoon-macos/internal/size"
)

// Survivable returns, by name, the faults under which every download must still end with the right bytes.
func Survivable() map[string]Fault {
	const some = 100 * size.KiB
	ranged := func(r *http.Request) bool { return r.Header.Get("Range") != "" }
	return map[string]Fault{
		"a reset of every connection":        ResetAfter(some),
		"a reset before any answer":          Times(3, func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }),
		"short bodies":                       EndAfter(some),
		"short bodies that end cleanly":      Both(NoLength, EndAfter(some)),
		"a 200 in answer to Range":           WithRange(""),
		"a 200 now and then":                 After(5, Times(2, WithRange(""))),
		"a 200 from half way on":             After(9, WithRange("")),
		"a 200 and a reset":                  Both(WithRange(""), Times(6, ResetAfter(size.MiB))),
		"a 206 with the wrong range at once": When(ranged, WithRange("bytes=7-99999")),
		"a 206 with the wrong range, once":   After(4, Times(1, WithRange("bytes=7-99999"))),
		"a 416 for every range":              When(ranged, Status(http.StatusRequestedRangeNotSatisfiable, "")),
		"a missing length":                   NoLength,
		"no length and no ranges":            Both(NoLength, WithRange("")),
		"no length, no ranges and a reset":   Both(Both(NoLength, WithRange("")), Times(3, ResetAfter(size.MiB))),
		"429":                                After(3, Times(10, Status(http.StatusTooManyRequests, ""))),
		"5xx":                                Times(3, Status(http.StatusBadGateway, "")),
		"a 206 with less than was asked": func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			first, last := RangeOf(r)
			WithRange(fmt.Sprintf("bytes=%d-%d", first, min(last, first+some-1)))(w, r, next)
		},
	}
}

// RangeOf returns the first and the last byte that a request asks for, or zeros if it has no Range.
func RangeOf(r *http.Request) (first, last int64) {
	_, _ = fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-%d", &first, &last)
	return first, last
}
