package image

// ParseConfig is for the tests that also need package spec, which imports this one.
var ParseConfig = parseConfig
