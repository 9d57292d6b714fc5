// Package textfile reads the text files that users save, in UTF-8 or UTF-16, as UTF-8 without a byte order mark.
package textfile

import (
	"io"
	"os"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode decodes a file as its byte order mark says. A file without a mark is passed on unchanged.
func Decode(file io.Reader) io.Reader {
	return transform.NewReader(file, unicode.BOMOverride(transform.Nop))
}

// DecodeAs is like Decode, but takes a file without a mark to be in some encoding, unless that is nil.
func DecodeAs(file io.Reader, fallback encoding.Encoding) io.Reader {
	if fallback == nil {
		return Decode(file)
	}
	return transform.NewReader(file, unicode.BOMOverride(fallback.NewDecoder()))
}

// Read reads a small text file whole.
func Read(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(Decode(file))
}
