package lazy

import (
	"slices"
	"strconv"
	"testing"

	"cocoon-macos/internal/registry"
)

func TestNoOfferDisplacesAPlace(t *testing.T) {
	honest := Origin{Host: "honest"}
	origins := []Origin{honest}
	for i := range 2 * maxPlaces {
		origins = withOrigins(origins, []Origin{{Host: strconv.Itoa(i)}})
	}
	if len(origins) != maxPlaces || !origins[0].equal(honest) {
		t.Errorf("there are %d origins, and the first is %+v", len(origins), origins[0])
	}
}

func TestNewestLoginsOfAPlaceGoFirst(t *testing.T) {
	origins := []Origin{{Host: "a"}, {Host: "b"}}
	for _, password := range []string{"1", "2", "3", "4", "5", "5"} {
		origins = withOrigins(origins, []Origin{{Host: "a", Login: &registry.Credential{Password: password}}})
	}
	var got []string
	for _, origin := range origins {
		name := origin.Host
		if origin.Login != nil {
			name += origin.Login.Password
		}
		got = append(got, name)
	}
	if want := []string{"a5", "a4", "a3", "a2", "b"}; !slices.Equal(got, want) {
		t.Errorf("the origins are %q, want %q", got, want)
	}
}
