package guest

import (
	"errors"
	"io"
	"maps"
	"net/netip"
	"strings"
	"testing"
)

func TestMountsAreReadFromTheListOfMacOS(t *testing.T) {
	const listing = `/dev/disk1s5s1 on / (apfs, sealed, local, read-only, journaled)
map auto_home on /System/Volumes/Data/home (autofs, automounted, nobrowse)
10.0.2.4:/mount-0/owner/501/20 on /Users/cocoon/src (nfs, nodev, nosuid, nobrowse, mounted by cocoon)
10.0.2.4:/mount-12/owner/501/20 on /Volumes/a on b (1) (nfs)
192.0.2.1:/mount-1/other on /Volumes/other (nfs)
`
	want := map[string]string{"mount-0": "/Users/cocoon/src", "mount-12": "/Volumes/a on b (1)"}
	if got := parseMounted(listing, netip.MustParseAddr("10.0.2.4")); !maps.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestAFolderThatPrivacyControlsGuardGetsItsRemedy(t *testing.T) {
	for cause, want := range map[error]bool{errors.New("Operation not permitted"): true, errNoAnswer: true, errors.New("Permission denied"): false} {
		if err := explainUnreadable(cause); strings.Contains(err.Error(), "Full Disk Access") != want {
			t.Errorf("%q is explained as %q", cause, err)
		}
	}
}

func TestAGuestsListOfMountsHasALimit(t *testing.T) {
	client := connectTo(t, func(_ string, stdout io.Writer) int {
		_, _ = stdout.Write(make([]byte, 2*maxReply))
		return 0
	})
	_, err := client.Mounted(t.Context(), netip.MustParseAddr("10.0.2.4"))
	if err == nil || !strings.Contains(err.Error(), "is over") {
		t.Errorf("got %v", err)
	}
}
