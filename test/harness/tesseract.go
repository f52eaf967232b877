package harness

import (
	"os"
	"testing"

	"cocoon-macos/internal/ocr"
)

// NeedTesseract skips a test on a host without Tesseract, unless CI is set.
func NeedTesseract(tb testing.TB) {
	tb.Helper()
	if err := ocr.Available(); err != nil && os.Getenv("CI") == "" {
		tb.Skip(err)
	}
}
