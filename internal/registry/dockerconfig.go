package registry

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"oras.land/oras-go/v2/registry/remote/credentials"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/plaintext"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/state"
)

// dockerConfigPath returns "" where there is no home folder, as under a service manager.
func dockerConfigPath() string {
	if folder := os.Getenv("DOCKER_CONFIG"); folder != "" {
		return filepath.Join(folder, "config.json")
	}
	if home, err := os.UserHomeDir(); err == nil {
		return filepath.Join(home, ".docker", "config.json")
	}
	return ""
}

// checkDockerConfig refuses what oras-go would read without end, such as a FIFO. A link to /dev/null is an empty file.
func checkDockerConfig(path string) error {
	const maxSize = 16 * size.MiB
	info, err := os.Stat(path)
	null, _ := os.Stat(os.DevNull)
	switch {
	case err != nil, os.SameFile(info, null): // oras-go deals with these
	case !info.Mode().IsRegular():
		return fmt.Errorf("cannot use Docker's config file %s, which is not a regular file; move it away", path)
	case info.Size() > maxSize:
		return fmt.Errorf("cannot use Docker's config file %s, which is over %s; move it away", path, size.Format(maxSize))
	}
	return nil
}

// asPlainUTF8 converts a file that has a byte order mark, which oras-go cannot read. It returns nil for any other.
func asPlainUTF8(path string) []byte {
	saved, _ := os.ReadFile(path) // oras-go reports an unreadable file
	if plain := plaintext.Decode(saved); !bytes.Equal(plain, saved) && json.Valid(plain) {
		return plain
	}
	return nil
}

func loadDockerConfig(path string) (*credentials.DynamicStore, error) {
	store, err := credentials.NewStore(path, credentials.StoreOptions{AllowPlaintextPut: true})
	if err != nil {
		return nil, fmt.Errorf("cannot use Docker's config file %s; repair it or move it away: %w", dockerConfigPath(), err)
	}
	return store, nil
}

// readDockerConfig leaves the file as it is. A converted copy goes through a pipe, since it holds secrets.
func readDockerConfig(path string) (*credentials.DynamicStore, error) {
	if err := checkDockerConfig(path); err != nil {
		return nil, err
	}
	plain := asPlainUTF8(path)
	if plain == nil {
		return loadDockerConfig(path)
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	go func() {
		_, _ = writer.Write(plain) // oras-go reports a short read
		_ = writer.Close()
	}()
	return loadDockerConfig(fmt.Sprintf("/dev/fd/%d", reader.Fd()))
}

// editDockerConfig returns the store for a change, which saves the file as plain UTF-8.
func editDockerConfig() (*credentials.DynamicStore, error) {
	path := dockerConfigPath()
	if path == "" {
		return nil, fault.Invalid.Errorf("there is no home folder to keep logins in; set DOCKER_CONFIG")
	}
	if err := checkDockerConfig(path); err != nil {
		return nil, err
	}
	if plain := asPlainUTF8(path); plain != nil {
		if err := state.Replace(path, plain); err != nil {
			return nil, fmt.Errorf("cannot rewrite Docker's config file: %w", err)
		}
	}
	return loadDockerConfig(path)
}
