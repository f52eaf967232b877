package gitlab

import (
	"regexp"
	"strings"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/image"
)

// pattern matches the canonical form of references. A * stands for any text without a slash, and ** for any text.
type pattern struct {
	text       string
	expression *regexp.Regexp
}

func parsePattern(text string) (pattern, error) {
	text = strings.TrimSpace(text)
	canonical, err := canonicalPattern(text)
	if err != nil {
		return pattern{}, fault.Invalid.Errorf("--allow-image %q can match no image; write it like xcode:* or registry.example.com/ci/**", text)
	}
	wildcards := strings.NewReplacer(`\*\*`, `.*`, `\*`, `[^/]*`)
	expression, err := regexp.Compile("^" + wildcards.Replace(regexp.QuoteMeta(canonical)) + "$")
	return pattern{text: canonical, expression: expression}, err
}

// canonicalPattern does to a pattern what parsing does to a reference: the host goes into lower case, and a missing tag is latest.
func canonicalPattern(text string) (string, error) {
	if !strings.Contains(text, "*") {
		ref, err := image.ParseReference(text)
		return ref.String(), err
	}
	text = strings.Trim(text, `"'`)
	name, _, hasDigest := strings.Cut(text, "@")
	// A digit is valid in every part of a name.
	if _, err := image.ParseReference(strings.ReplaceAll(name, "*", "0")); err != nil {
		return "", err
	}
	if host, rest, nested := strings.Cut(text, "/"); nested {
		text = strings.ToLower(host) + "/" + rest
	}
	hasTag := strings.LastIndex(name, ":") > strings.LastIndex(name, "/")
	if !hasTag && !hasDigest && !strings.HasSuffix(name, "*") {
		text += ":latest"
	}
	return text, nil
}

func (p pattern) matches(ref image.Reference) bool { return p.expression.MatchString(ref.String()) }
