package lazy

import (
	"slices"

	"cocoon-macos/internal/download"
	"cocoon-macos/internal/registry"
	"cocoon-macos/internal/state"
)

// maxOrigins is how many origins a download remembers.
const maxOrigins = 8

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
}

// withOrigins puts the offered origins first, since their logins are the freshest.
func withOrigins(known, offered []Origin) []Origin {
	var all []Origin
	for _, origin := range slices.Concat(offered, known) {
		if !slices.ContainsFunc(all, origin.equal) && len(all) < maxOrigins {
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
