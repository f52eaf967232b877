package lazy

import (
	"slices"

	"cocoon-macos/internal/download"
	"cocoon-macos/internal/process"
	"cocoon-macos/internal/registry"
	"cocoon-macos/internal/state"
)

// How many places a download remembers, and how many logins for each.
const (
	maxPlaces = 256
	maxLogins = 4
)

// Origin is a place from which a layer can be fetched. Images in several repositories may have the same layer.
type Origin struct {
	Host       string          `json:"host"`
	Repository string          `json:"repository"`
	PlainHTTP  bool            `json:"plain_http,omitempty"`
	Parts      []registry.Blob `json:"parts"`
	// Login stands in for the host's own. It travels by socket, and reaches no file.
	Login *registry.Credential `json:"login,omitempty"`
}

func (o Origin) isSamePlace(other Origin) bool {
	return o.Host == other.Host && o.Repository == other.Repository && o.PlainHTTP == other.PlainHTTP && slices.Equal(o.Parts, other.Parts)
}

func (o Origin) equal(other Origin) bool {
	sameLogin := o.Login == other.Login || o.Login != nil && other.Login != nil && *o.Login == *other.Login
	return sameLogin && o.isSamePlace(other)
}

// Offer is what a client tells a fetcher as it connects.
type Offer struct {
	Origins []Origin       `json:"origins,omitempty"`
	Early   []download.Run `json:"early,omitempty"` // the chunks that the client's guest is about to read
	Guest   process.ID     `json:"guest,omitzero"`  // that guest's QEMU
}

// withOrigins adds the offered origins. A new place goes last, and never displaces one that a guest may depend on.
// A new login goes before the older ones of its place, since those may have expired.
func withOrigins(known, offered []Origin) []Origin {
	all := slices.Clone(known)
	for _, origin := range offered {
		first := slices.IndexFunc(all, origin.isSamePlace)
		switch {
		case slices.ContainsFunc(all, origin.equal):
		case first >= 0:
			all = slices.Insert(all, first, origin)
			if oldest := first + maxLogins; oldest < len(all) && all[oldest].isSamePlace(origin) {
				all = slices.Delete(all, oldest, oldest+1)
			}
		case len(slices.CompactFunc(slices.Clone(all), Origin.isSamePlace)) < maxPlaces:
			all = append(all, origin)
		}
	}
	return all
}

type originsRecord struct {
	Version int      `json:"version"`
	Origins []Origin `json:"origins"`
}

// readOrigins returns those that the last fetcher knew, each with the host's own login.
func (s *Store) readOrigins(key Key) []Origin {
	record, _ := state.ReadRecord[originsRecord](s.folder(key).Path(state.DownloadOrigins), recordVersion) // a client may offer one
	return record.Origins
}

func (s *Store) writeOrigins(key Key, origins []Origin) error {
	record := originsRecord{Version: recordVersion}
	for _, origin := range origins {
		origin.Login = nil
		if !slices.ContainsFunc(record.Origins, origin.isSamePlace) {
			record.Origins = append(record.Origins, origin)
		}
	}
	return state.WriteRecord(s.dir, s.folder(key).Path(state.DownloadOrigins), record)
}
