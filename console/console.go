// Package console holds the web console: static files that need no build step and no other host.
//
// Users' text reaches the page only as text nodes. Policy has the browser refuse anything else.
package console

import (
	"embed"
	"path"
)

// Policy is the console's Content-Security-Policy.
const Policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// The view library in third_party is served beside the console's own files.
//
//go:embed assets third_party/*.js third_party/*.txt
var files embed.FS

var types = map[string]string{
	".html": "text/html; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".txt":  "text/plain; charset=utf-8",
	".svg":  "image/svg+xml",
}

// File returns one of the console's files, and its media type.
func File(name string) (data []byte, mediaType string, ok bool) {
	data, err := files.ReadFile("assets/" + name)
	if err != nil {
		data, err = files.ReadFile("third_party/" + name)
	}
	return data, types[path.Ext(name)], err == nil
}
