module cocoon-macos

go 1.26.0

require (
	github.com/opencontainers/go-digest v1.0.0
	golang.org/x/crypto v0.60.0
	golang.org/x/sys v0.51.0
	oras.land/oras-go/v2 v2.7.0
)

require (
	github.com/opencontainers/image-spec v1.1.1 // indirect
	golang.org/x/sync v0.25.0 // indirect
	golang.org/x/text v0.44.0
)

require golang.org/x/term v0.49.0 // indirect
