package state

import (
	"crypto/rand"
	"encoding/hex"
	"strings"
)

// RandomID returns 16 hex digits for a name that nothing else has.
func RandomID() string {
	var id [8]byte
	_, _ = rand.Read(id[:]) // never fails
	return hex.EncodeToString(id[:])
}

// IsID reports whether RandomID could have returned text.
func IsID(text string) bool { return len(text) == 16 && strings.Trim(text, "0123456789abcdef") == "" }
