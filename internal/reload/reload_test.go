package reload

import (
	"os"
	"path/filepath"
	"testing"
)

func TestOnlyAChangeThatHasSettledIsApplied(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	write := func(text string) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("first")
	setting := &Setting{Paths: []string{path}, Apply: func([][]byte) error { return nil }}
	if err := setting.Load(); err != nil {
		t.Fatal(err)
	}
	for i, step := range []struct {
		text    string
		changed bool
	}{
		{"first", false}, {"first", false},
		{"", false}, {"sec", false}, {"second", false}, {"second", true}, {"second", false},
		{"\uFEFFsecond", false}, {"\uFEFFsecond", false},
	} {
		write(step.text)
		found, changed := setting.poll()
		if changed != step.changed {
			t.Fatalf("poll %d, of %q, reports a change: %t", i, step.text, changed)
		}
		if changed {
			if err := setting.apply(found); err != nil {
				t.Fatal(err)
			}
		}
	}
}
