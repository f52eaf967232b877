package api

import (
	"io"
	"strconv"

	"github.com/opencontainers/go-digest"

	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/image"
)

type imageRef struct {
	Ref string `json:"ref" jsonschema:"an image's name, such as tahoe:26"`
}

// imageView turns the results of an engine call into those of a handler.
func (s *Server) imageView(img image.Image, err error) (image.View, error) {
	if err != nil {
		return image.View{}, err
	}
	return s.engine.ViewImage(img), nil
}

func (s *Server) listImages(c *call, _ none) ([]image.View, error) {
	return s.engine.ListImages(c.ctx)
}

func (s *Server) inspectImage(c *call, _ none) (image.View, error) {
	view, err := s.imageView(s.engine.InspectImage(c.r.PathValue("ref")))
	if err == nil {
		setETag(c, view.ID.String())
	}
	return view, err
}

func (s *Server) removeImage(c *call, _ none) (none, error) {
	ref := c.r.PathValue("ref")
	id, given, err := expectedID(c.r)
	switch {
	case err != nil:
		return none{}, err
	case given:
		return none{}, s.engine.RemoveImageIfSame(c.ctx, ref, digest.Digest(id))
	}
	return none{}, s.engine.RemoveImage(c.ctx, ref)
}

// remoteFields say how to speak to a registry.
type remoteFields struct {
	PlainHTTP   bool   `json:"plain_http,omitempty" jsonschema:"speak to the registry without TLS"`
	Connections int    `json:"connections,omitempty" jsonschema:"how many connections to use at once"`
	Username    string `json:"username,omitempty" jsonschema:"with password, a login for this request alone; else the server's own is used"`
	Password    string `json:"password,omitempty" jsonschema:"the password or token that goes with username"`
}

func (s *Server) imageHistory(_ *call, in imageRef) ([]image.Step, error) {
	return s.engine.ImageHistory(in.Ref)
}

type registryRequest struct {
	Ref       string `json:"ref" jsonschema:"a reference with a registry host"`
	PlainHTTP bool   `json:"plain_http,omitempty" jsonschema:"speak to the registry without TLS"`
	Username  string `json:"username,omitempty" jsonschema:"with password, a login for this request alone; else the server's own is used"`
	Password  string `json:"password,omitempty" jsonschema:"the password or token that goes with username"`
}

func (in registryRequest) options() image.RemoteOptions {
	return image.RemoteOptions{PlainHTTP: in.PlainHTTP, Credentials: engine.CredentialsFor(in.Ref, in.Username, in.Password)}
}

func (s *Server) inspectRemoteImage(c *call, in registryRequest) (image.View, error) {
	return s.engine.InspectRemoteImage(c.ctx, in.Ref, in.options())
}

type tagList struct {
	Tags []string `json:"tags" jsonschema:"the repository's tags"`
}

func (s *Server) listTags(c *call, in registryRequest) (tagList, error) {
	tags, err := s.engine.ListTags(c.ctx, in.Ref, in.options())
	return tagList{tags}, err
}

type pullRequest struct {
	Ref    string `json:"ref" jsonschema:"a reference with a registry host, or a URL"`
	Force  bool   `json:"force,omitempty" jsonschema:"ask again for a stored name, and replace damaged layers"`
	SHA256 string `json:"sha256,omitempty" jsonschema:"the digest, in hex, that the URL's file, or the image or its manifest, must have"`
	NoRAM  bool   `json:"no_ram,omitempty" jsonschema:"leave a warm image's RAM in the registry"`
	remoteFields
}

type pulled struct {
	image.View
	Asked       bool `json:"asked" jsonschema:"false if the stored name was taken as it is; force asks again"`
	Transferred bool `json:"transferred" jsonschema:"false if nothing was downloaded"`
}

func (s *Server) pullImage(c *call, in pullRequest) (pulled, error) {
	result, err := s.engine.PullImage(c.ctx, in.Ref, image.PullOptions{
		Force: in.Force, NoRAM: in.NoRAM, SHA256: in.SHA256, PlainHTTP: in.PlainHTTP, Connections: in.Connections,
		Credentials: engine.CredentialsFor(in.Ref, in.Username, in.Password),
	})
	if err != nil {
		return pulled{}, err
	}
	return pulled{View: s.engine.ViewImage(result.Image), Asked: result.Asked, Transferred: result.Transferred}, nil
}

type pushRequest struct {
	Ref string `json:"ref" jsonschema:"a reference with a registry host"`
	remoteFields
}

func (in pushRequest) options() image.PushOptions {
	return image.PushOptions{PlainHTTP: in.PlainHTTP, Connections: in.Connections, Credentials: engine.CredentialsFor(in.Ref, in.Username, in.Password)}
}

type pushed struct {
	Digest      digest.Digest `json:"digest" jsonschema:"the digest of the manifest in the registry"`
	Transferred bool          `json:"transferred" jsonschema:"false if the registry had every layer already"`
}

func pushedView(result image.Pushed, err error) (pushed, error) {
	return pushed{Digest: result.Manifest, Transferred: result.Transferred}, err
}

type pushImageRequest struct {
	pushRequest
	Source string `json:"source,omitempty" jsonschema:"the stored image to send, which gets no further name; the one stored as ref if left out"`
	Index  bool   `json:"index,omitempty" jsonschema:"give an image that has no index one, for lazy; that changes its id"`
}

func (s *Server) pushImage(c *call, in pushImageRequest) (pushed, error) {
	options := in.options()
	options.Index = in.Index
	return pushedView(s.engine.PushImage(c.ctx, in.Source, in.Ref, options))
}

type tagRequest struct {
	Source string `json:"source" jsonschema:"a stored image's name or digest"`
	Target string `json:"target" jsonschema:"the further name"`
}

func (s *Server) tagImage(c *call, in tagRequest) (image.View, error) {
	return s.imageView(s.engine.TagImage(c.ctx, in.Source, in.Target))
}

func (s *Server) importImage(c *call, in imageRef) (image.View, error) {
	noClobber, err := wantsFreeName(c.r)
	if err != nil {
		return image.View{}, err
	}
	return s.imageView(s.engine.ImportImage(c.ctx, c, c.r.ContentLength, in.Ref, image.ImportOptions{NoClobber: noClobber}))
}

func (s *Server) saveImage(c *call, in imageRef) error {
	return s.engine.SaveImage(c.ctx, in.Ref, func(disk io.Reader, length int64) error {
		c.w.Header().Set("Content-Length", strconv.FormatInt(length, 10))
		_, err := io.CopyBuffer(c, struct{ io.Reader }{disk}, make([]byte, 1<<20)) // the wrapper hides WriteTo, which would ignore the buffer
		return err
	})
}
