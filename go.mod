module cocoon-macos

go 1.26.0

require (
	github.com/opencontainers/go-digest v1.0.0
	golang.org/x/sys v0.50.0
)
