package image

import "cocoon-macos/internal/layer"

// ParseConfig is for the tests that also need package spec, which imports this one.
func ParseConfig(data []byte, layers layer.Stack) (*Config, error) {
	config, err := parseConfig(data, layers)
	return &config.Config, err
}
