package registry

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"cocoon-macos/internal/download"
	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/state"
)

const maxIndexDepth = 4

// Manifest is what a reference stands for.
type Manifest struct {
	Digest digest.Digest // of the manifest or index that the reference names
	Layers []Layer       // bottom first
	Config Blob          // zero if it has none of ours
	Warm   []Layer       // the files of its RAM
}

// Resolve reads the reference's manifest, through any index.
func (r *Repository) Resolve(ctx context.Context) (Manifest, error) {
	var manifest Manifest
	next := r.ref.Digest
	for range 1 + maxIndexDepth {
		var data []byte
		err := r.readPublicly(ctx, func() (err error) {
			data, err = r.fetchManifest(ctx, next)
			return err
		})
		if err != nil {
			return Manifest{}, err
		}
		manifest.Digest = cmp.Or(manifest.Digest, digest.FromBytes(data))
		doc, err := parseDocument(data)
		if err != nil {
			return Manifest{}, err
		}
		if !doc.isIndex() {
			err = manifest.read(doc)
			if disks := doc.countDisks(); err == nil && disks > 1 {
				taken := manifest.Layers[0]
				event.Noticef(ctx, "%s holds %d disks; taking %.100q as the system disk", r.ref, disks, cmp.Or(taken.Title, Short(taken.Digest)))
			}
			return manifest, err
		}
		if next, err = doc.choose(); err != nil {
			return Manifest{}, err
		}
	}
	return Manifest{}, fault.Invalid.Errorf("its indexes are nested more than %d deep", maxIndexDepth)
}

func (m *Manifest) read(doc document) (err error) {
	if m.Layers, err = doc.layers(); err != nil {
		return err
	}
	if m.Config, err = doc.config(); err != nil {
		return err
	}
	m.Warm, err = doc.warmFiles()
	return err
}

// fetchManifest returns the manifest with digest d, or with the reference's tag for "". oras-go's
// own call would fail on a registry that sends no length.
func (r *Repository) fetchManifest(ctx context.Context, d digest.Digest) ([]byte, error) {
	req, err := http.NewRequestWithContext(r.forPull(ctx), http.MethodGet, r.url(r.ref.Repository+"/manifests/"+cmp.Or(d.String(), r.ref.Tag)), nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", strings.Join([]string{v1.MediaTypeImageManifest, v1.MediaTypeImageIndex, dockerManifest, dockerList}, ", "))
	resp, err := r.auth.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, &errcode.ErrorResponse{Method: req.Method, URL: req.URL, StatusCode: resp.StatusCode}
	}
	data, err := io.ReadAll(io.LimitReader(resp.Body, MaxManifest+1))
	switch {
	case err != nil:
		return nil, err
	case int64(len(data)) > MaxManifest:
		return nil, fault.Invalid.Errorf("its manifest is larger than the limit of %s", size.Format(MaxManifest))
	case d != "" && d.Algorithm().FromBytes(data) != d:
		return nil, fmt.Errorf("the manifest should have the digest %s, but has %s", d, d.Algorithm().FromBytes(data))
	}
	return data, nil
}

func (r *Repository) forPull(ctx context.Context) context.Context {
	return auth.AppendRepositoryScope(ctx, r.remote.Reference, auth.ActionPull)
}

// Fetch downloads a layer, and refuses it from its first bytes if it is no qcow2.
func (r *Repository) Fetch(ctx context.Context, dir state.Dir, l Layer, opts download.Options) (*download.Result, error) {
	return r.fetch(ctx, dir, l, opts, func(head []byte) error {
		if !bytes.HasPrefix(head, []byte(layer.Magic)) {
			return fault.Invalid.Errorf("its layer %.100q is not a qcow2 disk; if it is a disk in another form, fetch it with oras pull and import it",
				cmp.Or(l.Title, l.Digest.String()))
		}
		return nil
	})
}

// FetchBlob downloads a file of any content.
func (r *Repository) FetchBlob(ctx context.Context, dir state.Dir, l Layer, opts download.Options) (*download.Result, error) {
	return r.fetch(ctx, dir, l, opts, nil)
}

func (r *Repository) fetch(ctx context.Context, dir state.Dir, l Layer, opts download.Options, checkHead func([]byte) error) (*download.Result, error) {
	source := r.source(l.Parts)
	source.CheckHead = checkHead
	opts.Digest = l.Digest
	result, err := r.client.Parts(r.forPull(ctx), dir, source, opts)
	return result, r.explain(err)
}

// Fill is download.OnDemand.Fill for a layer with these parts.
func (r *Repository) Fill(ctx context.Context, file *download.OnDemand, parts []Blob, manner download.Manner) error {
	return r.readPublicly(ctx, func() error { return file.Fill(r.forPull(ctx), r.client, r.source(parts), manner) })
}

func (r *Repository) source(parts []Blob) download.Source {
	source := download.Source{Do: r.auth.Do}
	for _, part := range parts {
		source.Parts = append(source.Parts, download.Part{
			URL: r.url(r.ref.Repository + "/blobs/" + part.Digest.String()), Size: part.Size, Digest: part.Digest,
		})
	}
	return source
}

// Reference returns what the repository was opened for.
func (r *Repository) Reference() Reference { return r.ref }

// IsPlainHTTP reports whether the registry is spoken to without TLS.
func (r *Repository) IsPlainHTTP() bool { return r.remote.PlainHTTP }

// Login returns what credentials give to this registry.
func (r *Repository) Login(ctx context.Context, credentials Credentials) (Credential, error) {
	return credentials(ctx, r.remote.Reference.Host())
}
