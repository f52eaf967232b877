package api

import (
	"cmp"
	"io/fs"
	"strconv"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/vocab"
)

type pathQuery struct {
	Path string `json:"path" jsonschema:"the path in the guest: absolute, or relative to the home folder"`
	Sudo bool   `json:"sudo,omitempty" jsonschema:"read or write as root"`
}

// withGuest checks that a path was given, and calls use with a connection to the guest.
func (s *Server) withGuest(c *call, in pathQuery, use func(*guest.Client) error) error {
	if in.Path == "" {
		return vocab.About("path", fault.Invalid.Errorf("name a path in the guest, as in ?path=/tmp/build"))
	}
	return s.engine.WithGuest(c.ctx, c.vmName, guest.Login{}, func(client *guest.Client) error { return use(client.CopyingAsRoot(in.Sudo)) })
}

func (s *Server) getFile(c *call, in pathQuery) error {
	return s.withGuest(c, in, func(client *guest.Client) error { return client.DownloadFile(c.ctx, in.Path, c) })
}

func (s *Server) getArchive(c *call, in pathQuery) error {
	return s.withGuest(c, in, func(client *guest.Client) error { return client.DownloadArchive(c.ctx, in.Path, c) })
}

type putFileQuery struct {
	Path    string `json:"path" jsonschema:"the file's path in the guest; its folder must exist, unless parents is set"`
	Mode    string `json:"mode,omitempty" jsonschema:"octal permissions; 644 if left out"`
	Sudo    bool   `json:"sudo,omitempty" jsonschema:"write as root"`
	Parents bool   `json:"parents,omitempty" jsonschema:"make the missing folders of path"`
}

func (s *Server) putFile(c *call, in putFileQuery) (none, error) {
	mode, err := strconv.ParseUint(cmp.Or(in.Mode, "644"), 8, 9)
	if err != nil {
		return none{}, vocab.About("mode", fault.Invalid.Errorf("mode must be octal and at most 777, such as 644 or 755"))
	}
	return none{}, s.withGuest(c, pathQuery{in.Path, in.Sudo}, func(client *guest.Client) error {
		if in.Parents {
			if err := client.MakeParents(c.ctx, in.Path); err != nil {
				return err
			}
		}
		return client.UploadFile(c.ctx, c, in.Path, fs.FileMode(mode))
	})
}

func (s *Server) putArchive(c *call, in pathQuery) (none, error) {
	return none{}, s.withGuest(c, in, func(client *guest.Client) error { return client.UploadArchive(c.ctx, c, in.Path) })
}
