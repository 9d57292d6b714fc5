package flags

import (
	"math"
	"testing"
)

func TestSizes(t *testing.T) {
	for text, want := range map[string]Size{"512MiB": 512 << 20, "2GB": 2e9, "7": 7, "15EiB": math.MaxInt64} {
		var size Size
		if err := size.UnmarshalText([]byte(text)); err != nil || size != want {
			t.Errorf("%s is read as %d, %v; want %d", text, size, err, want)
		}
	}
	if new(Size).UnmarshalText([]byte("lots")) == nil {
		t.Error("a word is taken for a size")
	}
}
