package guest

import (
	"context"
	"errors"
	"os"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/vocab"
)

// UploadAll is Upload for each source in place of From. Several need a folder as their destination.
// All are checked before the first is sent.
func (c *Client) UploadAll(ctx context.Context, sources []string, job Copy) error {
	if len(sources) > 1 {
		for _, job.From = range sources {
			if err := job.CheckUpload(ctx); err != nil {
				return err
			}
		}
		isFolder, err := c.IsFolder(ctx, job.To)
		if err != nil {
			return err
		}
		job, err = job.ofSeveral(sources, isFolder, foldName)
		if err != nil {
			return err
		}
	}
	for _, job.From = range sources {
		if err := c.Upload(ctx, job); err != nil {
			return err
		}
	}
	return nil
}

// DownloadAll is Download for each source in place of From. Several need a folder as their destination.
// As in cp, a source that is missing fails the call but does not hold back the others.
func (c *Client) DownloadAll(ctx context.Context, sources []string, job Copy) error {
	if len(sources) > 1 {
		var err error
		job, err = job.ofSeveral(sources, isHostFolder(job.To), func(name string) string { return name })
		if err != nil {
			return err
		}
	}
	var missing []error
	for _, job.From = range sources {
		err := c.Download(ctx, job)
		if isMissingSource(err) {
			missing = append(missing, err)
		} else if err != nil {
			return err
		}
	}
	return errors.Join(missing...)
}

// ofSeveral returns the copy as it is for one of several sources. It refuses two
// of which one would replace the other; key says which names the destination takes for the same.
func (c Copy) ofSeveral(sources []string, toFolder bool, key func(name string) string) (Copy, error) {
	if !toFolder && !c.Parents {
		const parentsField vocab.Field = "parents"
		return c, fault.Invalid.Errorf("several sources need a folder to go into, and %q is none; make it with %s", c.To, parentsField)
	}
	seen := map[string]string{}
	for _, source := range sources {
		name, named := sourceName(source)
		if _, isGlob := parseGlob(name); !named || isGlob {
			continue
		}
		if other, clash := seen[key(name)]; clash {
			return c, fault.Invalid.Errorf("%q and %q would get the same name; copy them to different folders", other, source)
		}
		seen[key(name)] = source
	}
	if !toFolder {
		c.To += "/"
	}
	return c, nil
}

func isHostFolder(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.IsDir()
}
