package api

import (
	"io"
	"strconv"

	"github.com/opencontainers/go-digest"
	"oras.land/oras-go/v2/registry/remote/auth"

	"cocoon-macos/internal/image"
	"cocoon-macos/internal/registry"
)

type imageRef struct {
	Ref string `json:"ref" jsonschema:"an image's name, such as tahoe:26"`
}

func view(img image.Image, err error) (image.View, error) {
	if err != nil {
		return image.View{}, err
	}
	return img.View(), nil
}

func (s *Server) listImages(*exchange, none) ([]image.View, error) { return s.m.Images.Views() }

func (s *Server) inspectImage(x *exchange, _ none) (image.View, error) {
	return view(s.m.Images.Get(x.r.PathValue("ref")))
}

func (s *Server) removeImage(x *exchange, _ none) (none, error) {
	return none{}, s.m.Images.Remove(x.r.PathValue("ref"))
}

// remoteFields say how to speak to a registry.
type remoteFields struct {
	PlainHTTP   bool   `json:"plain_http,omitempty"`
	Connections int    `json:"connections,omitempty"`
	Username    string `json:"username,omitempty" jsonschema:"with password, a login for this request alone; else the server's own is used"`
	Password    string `json:"password,omitempty"`
}

// credentials gives the request's login to ref's registry, and to no other host.
func (f remoteFields) credentials(ref string) registry.Credentials {
	if f.Username == "" && f.Password == "" {
		return nil
	}
	parsed, _ := registry.ParseReference(ref) // the verb says what is wrong with it
	return auth.StaticCredential(parsed.Host, auth.Credential{Username: f.Username, Password: f.Password})
}

type pullRequest struct {
	Ref    string `json:"ref" jsonschema:"a reference with a registry host, or a URL"`
	Force  bool   `json:"force,omitempty" jsonschema:"ask again for a stored name, and replace damaged layers"`
	SHA256 string `json:"sha256,omitempty"`
	remoteFields
}

func (s *Server) pullImage(x *exchange, in pullRequest) (image.View, error) {
	return view(s.m.Images.Pull(x.ctx, in.Ref, image.PullOptions{
		Force: in.Force, SHA256: in.SHA256, PlainHTTP: in.PlainHTTP, Connections: in.Connections,
		Credentials: in.credentials(in.Ref), Progress: x.report,
	}))
}

type pushRequest struct {
	Ref string `json:"ref" jsonschema:"a reference with a registry host"`
	remoteFields
}

func (in pushRequest) options(x *exchange) image.PushOptions {
	return image.PushOptions{PlainHTTP: in.PlainHTTP, Connections: in.Connections, Credentials: in.credentials(in.Ref), Progress: x.report}
}

type pushed struct {
	Digest digest.Digest `json:"digest" jsonschema:"of the manifest"`
}

func (s *Server) pushImage(x *exchange, in pushRequest) (pushed, error) {
	manifest, err := s.m.Images.Push(x.ctx, in.Ref, in.options(x))
	return pushed{manifest}, err
}

type tagRequest struct {
	Source string `json:"source"`
	Target string `json:"target"`
}

func (s *Server) tagImage(_ *exchange, in tagRequest) (image.View, error) {
	return view(s.m.Images.Tag(in.Source, in.Target))
}

func (s *Server) importImage(x *exchange, in imageRef) (image.View, error) {
	return view(s.m.Images.Receive(x.ctx, x, x.r.ContentLength, in.Ref))
}

func (s *Server) saveImage(x *exchange, in imageRef) error {
	return s.m.Images.Lend(x.ctx, in.Ref, func(disk io.Reader, length int64) error {
		x.w.Header().Set("Content-Length", strconv.FormatInt(length, 10))
		_, err := io.CopyBuffer(x, struct{ io.Reader }{disk}, make([]byte, 1<<20)) // a file would bring its own small buffer
		return err
	})
}
