package guest

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/ignore"
)

// bzipped is an archive of the file "a", which holds "evil". Go has no writer for bzip2.
const bzipped = "QlpoOTFBWSZTWbqjfAMAAGz7gMmAAAFAAHUAAADiJB8ACAggAFRCNAAAPUEUUDQaAB9rQlEOLURM+a0IypegkBBpIzAm0pZLqfZEad+Ad2B4SMzIvi7kinChIXVG+AY="

func gzipped(t *testing.T, data []byte) []byte {
	var out bytes.Buffer
	writer := gzip.NewWriter(&out)
	_, err := writer.Write(data)
	check(t, err)
	check(t, writer.Close())
	return out.Bytes()
}

// listing gives "NAME:CONTENT" for a file, and "NAME=TARGET" for a hard link.
func listing(source tree) (entries []string, err error) {
	err = source(func(entry *tar.Header, content io.Reader) error {
		switch entry.Typeflag {
		case tar.TypeLink:
			entries = append(entries, entry.Name+"="+entry.Linkname)
		case tar.TypeReg:
			data, err := io.ReadAll(content)
			entries = append(entries, entry.Name+":"+string(data))
			return err
		}
		return nil
	})
	return entries, err
}

func TestTarStreamsAsPeopleMakeThem(t *testing.T) {
	plain := archiveOf(t, fileEntry("a"))
	bzip2, err := base64.StdEncoding.DecodeString(bzipped)
	check(t, err)
	streams := map[string][]byte{
		"plain":              plain,
		"gzip":               gzipped(t, plain),
		"gzip in two parts":  slices.Concat(gzipped(t, plain[:514]), gzipped(t, plain[514:])),
		"bzip2":              bzip2,
		"a file given twice": archiveOf(t, fileEntry("a"), linkEntry(tar.TypeLink, "./a", "a")),
	}
	for name, stream := range streams {
		for _, padding := range []int{0, 1, 10240} {
			padded := slices.Concat(stream, make([]byte, padding))
			if got, err := listing(streamTree(t.Context(), bytes.NewReader(padded))); err != nil || !slices.Equal(got, []string{"a:evil"}) {
				t.Errorf("%s and %d zeros gave %q and %v", name, padding, got, err)
			}
		}
		const sizeField = 4 // ends a gzip stream, and its last bytes are zeros like the padding
		for length := range len(stream) - sizeField {
			if _, err := listing(streamTree(t.Context(), bytes.NewReader(stream[:length]))); fault.KindOf(err) != fault.Invalid {
				t.Fatalf("%s, cut to %d of %d bytes, gave %v", name, length, len(stream), err)
			}
		}
	}
	if _, err := listing(streamTree(t.Context(), bytes.NewReader(archiveOf(t, fileEntry("BZh9"))))); err != nil {
		t.Errorf("a name that begins as bzip2 does gave %v", err)
	}
}

func TestAStreamThatIsNoTarIsNamed(t *testing.T) {
	badChecksum := gzipped(t, archiveOf(t, fileEntry("a")))
	badChecksum[len(badChecksum)-8] ^= 1
	for stream, want := range map[string]string{
		"":                                 "is empty",
		"\x28\xb5\x2f\xfd\x04":             "zstd -d",
		"\xfd7zXZ\x00\x00":                 "xz -d",
		"PK\x03\x04\x14":                   "is a zip",
		strings.Repeat("some text\n", 100): "not a tar archive",
		string(gzipped(t, []byte("text"))): "not a tar archive",
		string(badChecksum):                "checksum",
	} {
		_, err := listing(streamTree(t.Context(), strings.NewReader(stream)))
		if fault.KindOf(err) != fault.Invalid || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q gave %v, want %q", stream, err, want)
		}
	}
}

func TestHardLinksAreSentOnce(t *testing.T) {
	home := t.TempDir()
	top := filepath.Join(home, "tree")
	check(t, os.MkdirAll(top+"/sub", 0o700))
	check(t, os.WriteFile(top+"/a", []byte("one"), 0o600))
	check(t, os.WriteFile(home+"/outside", []byte("two"), 0o600))
	check(t, os.Link(top+"/a", top+"/sub/b"))
	check(t, os.Link(home+"/outside", top+"/c"))
	if got, err := listing(hostTree(t.Context(), top, ignore.Rules{})); err != nil || !slices.Equal(got, []string{"a:one", "c:two", "sub/b=a"}) {
		t.Errorf("got %q and %v", got, err)
	}
	if found, err := statSource(t.Context(), top, ignore.Rules{}); err != nil || found.Bytes != 6 {
		t.Errorf("got %+v and %v, want 6 bytes", found, err)
	}
}
