// Package runner holds what the fronts for CI services share: the VM that a job gets, and how it starts.
package runner

import "cocoon-macos/internal/vm/provision"

// Source is what a job's VM is made from.
type Source = provision.Source

// Template is what the operator says about every job's VM.
type Template = provision.Template
