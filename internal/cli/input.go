package cli

import (
	"io"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/plaintext"
	"cocoon-macos/internal/size"
)

// readText reads up to limit bytes of text, however it was saved.
func readText(from io.Reader, limit int64) (string, error) {
	data, err := io.ReadAll(io.LimitReader(from, limit+1))
	if err != nil {
		return "", err
	}
	if int64(len(data)) > limit {
		return "", fault.Invalid.Errorf("the text is over %s; copy it with vm cp", size.Format(limit))
	}
	return plaintext.Lines(data), nil
}
