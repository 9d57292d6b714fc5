package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rungdb/rung/internal/problem"
)

func readAll(t *testing.T, patterns ...string) (text string) {
	for _, pattern := range patterns {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			data, err := os.ReadFile(path)
			must(t, err)
			text += string(data)
		}
	}
	return text
}

// mentions checks that a text has every match of a pattern in another, and that there are some.
func mentions(t *testing.T, text, pattern, from string) {
	t.Helper()
	found := regexp.MustCompile(pattern).FindAllString(from, -1)
	if len(found) == 0 {
		t.Errorf("nothing matches %s", pattern)
	}
	for _, name := range found {
		if !strings.Contains(text, name) {
			t.Errorf("%s is missing", name)
		}
	}
}

func TestTheReadmeWritesAScoreAndReadsTheTop(t *testing.T) {
	t.Parallel()
	needs(t, "curl", "curl", "--version")
	n := startNode(t)
	lines := regexp.MustCompile(`(?m)^curl .*`).FindAllString(readAll(t, "../README.md"), -1)
	out, err := run(t, "sh", "-ec", strings.ReplaceAll(strings.Join(lines, "\n"), "localhost:7700", n.listen))
	if err != nil || !strings.Contains(out, `"outcome":"applied"`) || !strings.Contains(out, `{"rank":1,"member":"ana","score":5}`) {
		t.Errorf("%q gave %v: %s", lines, err, out)
	}
}

func TestTheManualMatchesThePrograms(t *testing.T) {
	t.Parallel()
	manual := readAll(t, "../docs/*.md")
	for code, status := range problem.Statuses {
		if !strings.Contains(manual, fmt.Sprintf("| %d | `%s` |", status, code)) {
			t.Errorf("the manual lacks the code %s with status %d", code, status)
		}
	}
	mentions(t, readAll(t, "../*/*_test.go"), `Test[A-Z]\w+`, manual)
	for _, command := range [][]string{{program("rungd")}, {program("rung"), "import"}} {
		help, err := run(t, append(command, "--help")...)
		must(t, err)
		mentions(t, manual+"--help --version", `--[a-z-]+`, help)
	}
}
