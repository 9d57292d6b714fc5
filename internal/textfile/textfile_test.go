package textfile

import (
	"io"
	"strings"
	"testing"
)

func TestAFileIsDecodedByItsByteOrderMark(t *testing.T) {
	for file, want := range map[string]string{
		"é":                "é",
		"\xef\xbb\xbfé":    "é",
		"\xff\xfe\xe9\x00": "é",
		"\xfe\xff\x00\xe9": "é",
		"caf\xe9":          "caf\xe9", // Latin-1 is left for the caller to refuse.
	} {
		if got, err := io.ReadAll(Decode(strings.NewReader(file))); err != nil || string(got) != want {
			t.Errorf("%q is read as %q, %v; want %q", file, got, err, want)
		}
	}
}
