package vm

import (
	"testing"

	"cocoon-macos/internal/state"
)

func TestAPendingLoginCountsOnceTheRecordNamesIt(t *testing.T) {
	m, record := storeSample(t)
	check(t, m.writeSecrets("mac", secrets{User: "old", Pending: &pendingSecrets{"second", secrets{User: "new"}}}))
	for change, want := range map[string]string{"": "old", "first": "old", "second": "new"} {
		record.LoginChange = change
		check(t, state.WriteRecord(m.Dir, m.Dir.Machine("mac").Path(state.Record), record))
		if got, err := m.readSecrets("mac"); err != nil || got.User != want || got.Pending != nil {
			t.Errorf("with the change %q the login is %+v (%v), want that of %s", change, got, err, want)
		}
	}
}
