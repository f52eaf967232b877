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

// recoded returns the file as plain UTF-8, which alone the library reads, or nil if it needs no change.
func recoded(path string) []byte {
	saved, _ := os.ReadFile(path) // the library says what is wrong
	if plain := plaintext.Decode(saved); !bytes.Equal(plain, saved) && json.Valid(plain) {
		return plain
	}
	return nil
}

func loadDockerConfig(path string) (*credentials.DynamicStore, error) {
	store, err := credentials.NewStore(path, credentials.StoreOptions{AllowPlaintextPut: true})
	if err != nil {
		return nil, fmt.Errorf("cannot use Docker's config file: %w", err)
	}
	return store, nil
}

// readDockerConfig leaves the file as it is. A recoded one goes through a pipe, since it holds secrets.
func readDockerConfig(path string) (*credentials.DynamicStore, error) {
	plain := recoded(path)
	if plain == nil {
		return loadDockerConfig(path)
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	go func() {
		_, _ = writer.Write(plain) // the library reports what it lacks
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
	if plain := recoded(path); plain != nil {
		if err := state.Replace(path, plain); err != nil {
			return nil, fmt.Errorf("cannot rewrite Docker's config file: %w", err)
		}
	}
	return loadDockerConfig(path)
}
