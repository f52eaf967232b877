package registry

import (
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"cocoon-macos/internal/download"
)

// This file reads references as people paste them. What can mean only one thing, such as quotes, is
// dropped. For the rest there is a hint, which is the same whichever verb was given the text.

const quotes = "\"'`‘’“”"

var (
	transportPattern = regexp.MustCompile(`^(?i:docker|oci|oras)://`)
	commandPattern   = regexp.MustCompile(`^(?:\$\s+)?(?:sudo\s+)?[a-z-]+\s+(?:image\s+|registry\s+)?(?:pull|push|clone|login)\s+`)
	spacedSeparator  = regexp.MustCompile(`\s*([:/@])\s*`)
	manifestURLPath  = regexp.MustCompile(`^/v2/(.+)/manifests/([^/]+)$`)
)

// flagsWithValue are those of other tools' pull and login whose next word is not the reference.
var flagsWithValue = []string{"-u", "--username", "-p", "--password", "--platform", "-o", "--output", "--creds"}

// webPage is an address at which a browser shows a repository. It is never a disk.
type webPage struct {
	address  *regexp.Regexp // of the host and the escaped path
	template string         // of the reference
}

var webPages = sync.OnceValue(func() []webPage {
	return []webPage{
		{regexp.MustCompile(`^github\.com/(?:orgs|users)/([^/]+)/packages/container/(?:package/)?([^/]+)`), "ghcr.io/$1/$2"},
		{regexp.MustCompile(`^github\.com/([^/]+)/[^/]+/pkgs/container/([^/]+)`), "ghcr.io/$1/$2"},
		{regexp.MustCompile(`^hub\.docker\.com/(?:r|repository/docker)/([^/]+/[^/]+)`), "docker.io/$1"},
		{regexp.MustCompile(`^hub\.docker\.com/layers/([^/]+/[^/]+)/([^/]+)`), "docker.io/$1:$2"},
		{regexp.MustCompile(`^hub\.docker\.com/_/([^/]+)`), "docker.io/library/$1"},
		{regexp.MustCompile(`^(ghcr\.io|docker\.io|quay\.io)/(?:repository/)?(.+)`), "$1/$2"},
	}
})

// unwrap drops the spaces, invisible characters and quotes around text.
func unwrap(text string) string {
	return strings.TrimFunc(text, func(r rune) bool {
		return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) || strings.ContainsRune(quotes, r)
	})
}

// IsBlank reports whether text holds no name at all.
func IsBlank(text string) bool { return unwrap(text) == "" }

// bare drops all that can surround a reference without changing what it means.
func bare(text string) string {
	text = transportPattern.ReplaceAllString(unwrap(text), "")
	// What is left must be more than a host, which would pass for a repository.
	if trimmed := strings.TrimRight(text, "/"); strings.Contains(trimmed, "/") {
		return trimmed
	}
	return text
}

// Hint says what is wrong with a pasted reference, and what was probably meant. It is "" if there is no good guess.
func Hint(text string) string {
	meant, cause := guess(text)
	if cause == "" {
		return ""
	}
	if _, err := parseBare(meant); err != nil {
		return ""
	}
	return formatHint(cause, meant)
}

func formatHint(cause, meant string) string { return fmt.Sprintf("%s; did you mean %q?", cause, meant) }

// guess mends the usual mistakes in turn. The cause is the first of them, or "" if there was none.
func guess(text string) (meant, cause string) {
	meant = bare(text)
	for _, mistake := range []struct {
		mend  func(string) string
		cause string
	}{
		{operandOf, "a name comes without its command"},
		{fromWebPage, "a name is not the address of its web page"},
		{withoutScheme, "a name has no http:// or https://"},
		{withoutSpaces, "a name has no spaces"},
		{lowerBeforeTag, "a name is in lower case before the tag"},
	} {
		mended := mistake.mend(meant)
		if mended != meant && cause == "" {
			cause = mistake.cause
		}
		meant = bare(mended)
	}
	return meant, cause
}

// operandOf returns the reference in a line such as "docker pull NAME". Any other text stays as it is.
func operandOf(text string) string {
	command := commandPattern.FindString(text)
	if command == "" {
		return text
	}
	words := strings.Fields(text[len(command):])
	for i, word := range words {
		isValue := i > 0 && slices.Contains(flagsWithValue, words[i-1])
		if !isValue && !strings.HasPrefix(word, "-") {
			return word
		}
	}
	return text
}

// IsWebPage reports whether a URL is that of a repository's page on a well-known registry.
func IsWebPage(address string) bool { return fromWebPage(address) != address }

// fromWebPage returns the reference that a web page shows. Any other text stays as it is.
func fromWebPage(text string) string {
	u, ok := parseURL(text)
	if !ok || strings.HasPrefix(u.Path, "/v2/") || strings.HasPrefix(u.Path, "/api/") {
		return text
	}
	address := strings.TrimPrefix(strings.ToLower(u.Host), "www.") + strings.TrimRight(u.EscapedPath(), "/")
	for _, page := range webPages() {
		match := page.address.FindStringSubmatchIndex(address)
		if match == nil {
			continue
		}
		name, err := url.PathUnescape(string(page.address.ExpandString(nil, page.template, address, match)))
		if err != nil {
			return text
		}
		if tag := u.Query().Get("tag"); tag != "" {
			name += ":" + tag
		}
		return name
	}
	return text
}

// withoutScheme returns the reference in a URL that ends in a tag or a digest. Any other text stays as it is.
func withoutScheme(text string) string {
	u, ok := parseURL(text)
	if !ok || strings.Contains(u.Path, "/blobs/") {
		return text
	}
	match := manifestURLPath.FindStringSubmatch(u.Path)
	switch {
	case match != nil && strings.Contains(match[2], ":"):
		return u.Host + "/" + match[1] + "@" + match[2]
	case match != nil:
		return u.Host + "/" + match[1] + ":" + match[2]
	case strings.Contains(path.Base(u.Path), ":"):
		return u.Host + u.Path
	}
	return text
}

func parseURL(text string) (*url.URL, bool) {
	u, err := url.Parse(strings.TrimSpace(text))
	return u, err == nil && download.IsURL(text)
}

func withoutSpaces(text string) string { return spacedSeparator.ReplaceAllString(text, "$1") }

// lowerBeforeTag leaves alone what looks like a file's name.
func lowerBeforeTag(text string) string {
	last := strings.LastIndex(text, "/") + 1
	end := strings.IndexAny(text[last:], ":@")
	switch {
	case end >= 0:
		return strings.ToLower(text[:last+end]) + text[last+end:]
	case path.Ext(text) != "":
		return text
	}
	return strings.ToLower(text)
}
