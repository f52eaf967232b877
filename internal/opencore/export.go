package opencore

import (
	"archive/zip"
	"io"
	"io/fs"
	"os"
)

// WriteZip writes a loader as a zip that Resolve reads. It has no dates, so the same loader gives the same bytes.
func (s *Store) WriteZip(l Loader, out io.Writer) error {
	folder := os.DirFS(s.Path(l))
	archive := zip.NewWriter(out)
	err := fs.WalkDir(folder, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(folder, path)
		if err != nil {
			return err
		}
		file, err := archive.Create(path)
		if err != nil {
			return err
		}
		_, err = file.Write(content)
		return err
	})
	if err != nil {
		return err
	}
	return archive.Close()
}
