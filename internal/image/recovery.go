package image

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/opencontainers/go-digest"

	"cocoon-macos/internal/download"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/recovery"
)

// recoverySuffix ends the name of a stored recovery image, as in "macos:15+recovery". No reference
// has a plus sign, so only a verified fetch can give an image such a name.
const recoverySuffix = "+recovery"

func recoveryName(release recovery.Release) string { return release.String() + recoverySuffix }

// cutRecoveryName returns the release in text, if that is meant as the name of a recovery image.
func cutRecoveryName(text string) (release string, ok bool) {
	release, ok = strings.CutSuffix(strings.ToLower(strings.TrimSpace(text)), recoverySuffix)
	return release, ok && recovery.LooksLikeRelease(release)
}

// fromApple fetches the recovery image that the pull names.
func (p *puller) fromApple(ctx context.Context, w *layer.Work, releaseName string) (Image, error) {
	release, err := recovery.ParseRelease(releaseName)
	if err != nil {
		return Image{}, err
	}
	img, err := p.fetchRecovery(ctx, w, release)
	if err != nil && ctx.Err() == nil {
		err = fmt.Errorf("cannot fetch the recovery image of macOS %s: %w", release.Version, err)
	}
	return img, err
}

func (p *puller) fetchRecovery(ctx context.Context, w *layer.Work, release recovery.Release) (Image, error) {
	available, err := recovery.Open(ctx, release)
	if err != nil {
		return Image{}, err
	}
	defer available.Close()
	if p.want != "" && p.want != available.Digest {
		return Image{}, fmt.Errorf("its chunklist should have the digest %s, but has %s", p.want, available.Digest)
	}
	var stored Image
	have := func() (found bool) {
		stored, found = p.storedRecovery(ctx, w, available.Digest)
		return found
	}
	result, err := available.Download(ctx, p.dir, p.transfer("downloading macOS "+release.Version+" recovery", have))
	if errors.Is(err, download.ErrNotNeeded) {
		return stored, nil
	}
	if err != nil {
		return Image{}, err
	}
	return p.storeDownload(ctx, w, result, available.Digest)
}

// storedRecovery returns the stored image, kept by w, if it was made from this chunklist and is intact.
func (p *puller) storedRecovery(ctx context.Context, w *layer.Work, chunklist digest.Digest) (Image, bool) {
	// Keeping an outdated image would keep its layer after it is replaced.
	if img, err := p.Get(p.name); err != nil || img.Source != chunklist {
		return Image{}, false
	}
	img, err := p.getAndKeep(w, p.name)
	return img, err == nil && img.Source == chunklist && p.intact(ctx, img.Layers.Top())
}
