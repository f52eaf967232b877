// Package size reads and prints byte counts. Every unit is a power of 1024.
package size

import (
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"cocoon-macos/internal/fault"
)

// Units, in bytes.
const (
	KiB int64 = 1 << (10 * (iota + 1))
	MiB
	GiB
	TiB
)

const prefixes = "KMGTP"

var pattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(\d{1,20}(?:\.\d{1,20})?|\.\d{1,20}) ?(?:([KMGTPkmgtp])[Ii]?[Bb]?|([Bb]))?$`)
})

// Parse reads "100Gi", "100GiB", "100G", "100gb" or "1.5T". A number with no
// unit is multiplied by defaultUnit. A fraction of a byte is dropped.
func Parse(text string, defaultUnit int64) (int64, error) {
	m := pattern().FindStringSubmatch(strings.TrimSpace(text))
	if m == nil {
		return 0, fault.Invalid.Errorf("%q is not a size; write it like 512M, 100G or 1.5T", text)
	}
	unit := defaultUnit
	switch {
	case m[2] != "":
		unit = KiB << (10 * strings.Index(prefixes, strings.ToUpper(m[2])))
	case m[3] != "":
		unit = 1
	}
	number, _ := new(big.Rat).SetString(m[1]) // the pattern admits only decimals
	number.Mul(number, big.NewRat(unit, 1))
	bytes := new(big.Int).Quo(number.Num(), number.Denom())
	if !bytes.IsInt64() {
		return 0, fault.Invalid.Errorf("the size %q is too large", text)
	}
	return bytes.Int64(), nil
}

// Format prints a count for people, such as "512B", "8GiB" or "14.7GiB".
func Format(bytes int64) string {
	value := float64(bytes)
	unit := "B"
	for i := 0; value >= 1024 && i < len(prefixes); i++ {
		value /= 1024
		unit = prefixes[i:i+1] + "iB"
	}
	return strings.TrimSuffix(strconv.FormatFloat(value, 'f', 1, 64), ".0") + unit
}
