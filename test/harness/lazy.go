package harness

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	"cocoon-macos/test/remote"
)

// StalledImage serves an image with an index and no guest, whose download cannot end until release is called.
func StalledImage(tb testing.TB, options remote.Options) (server *remote.Server, ref string, release func()) {
	tb.Helper()
	const tag = "stalled"
	stock := remote.Distribution(tb, remote.Options{})
	author := New(tb)
	author.OK("image", "import", remote.Qcow2(tb, 1, 6<<20), stock.Ref(tag))
	author.OK("image", "push", "--index", stock.Ref(tag))

	server = remote.New(tb, options)
	ref, manifest := server.Mirror(stock, tag)
	isTail := func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, manifest.Layers[1].Digest.String()) }
	open := make(chan struct{})
	server.Misbehave(remote.When(isTail, remote.Until(open)))
	return server, ref, sync.OnceFunc(func() { close(open) })
}
