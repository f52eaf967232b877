// Package console holds the web console's files. They need no token, and call the API with one.
package console

import (
	"embed"
	"io/fs"
	"mime"
	"net/http"
	"path"
	"strings"
)

// Prefix is the path under which the page finds its files.
const Prefix = "/console/"

// `scripts/install console` adds static/novnc, which is not in the repository.
//
//go:embed static
var embedded embed.FS

// Handler serves the page at / and its files under Prefix.
func Handler() http.Handler { return serve(embedded) }

func serve(files fs.FS) http.Handler {
	page := "index.html"
	if _, err := fs.Stat(files, "static/novnc/core/rfb.js"); err != nil {
		page = "unbuilt.html"
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name, isFile := strings.CutPrefix(r.URL.Path, Prefix)
		if !isFile {
			name = page
		}
		content, err := fs.ReadFile(files, "static/"+name)
		if err != nil {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", mediaType(name))
		_, _ = w.Write(content)
	})
}

func mediaType(name string) string {
	switch extension := path.Ext(name); extension {
	case ".html", ".css", ".js", ".svg":
		return mime.TypeByExtension(extension)
	}
	return "text/plain; charset=utf-8" // the licences
}
