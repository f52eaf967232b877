package guest

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"cocoon-macos/internal/vocab"
)

func TestAReadOnlyDestinationSuggestsSudo(t *testing.T) {
	client := connectTo(t, func(string, io.Writer) int { return exitReadOnly })
	err := client.UploadArchive(t.Context(), bytes.NewReader(archiveOf(t)), "/Library")
	remedy := vocab.Copy.With("sudo", "").String()
	if err == nil || !strings.Contains(err.Error(), remedy) {
		t.Errorf("got %v, want the remedy %s", err, remedy)
	}
}
