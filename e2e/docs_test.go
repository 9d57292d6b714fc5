package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/rungdb/rung/internal/problem"
)

// expectAllMentioned checks that a pattern matches something in from, and that text contains every match.
func expectAllMentioned(t *testing.T, text, pattern, from string) {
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
	requireCommand(t, "curl", "curl", "--version")
	n := startNode(t)
	lines := regexp.MustCompile(`(?m)^curl .*`).FindAllString(readAll(t, "../README.md"), -1)
	out, err := run(t, "sh", "-ec", strings.ReplaceAll(strings.Join(lines, "\n"), "localhost:7700", n.listen))
	if err != nil || !strings.Contains(out, `"outcome":"applied"`) ||
		!strings.Contains(out, `{"rank":1,"member":"ana","score":5}`) {
		t.Errorf("%q gave %v: %s", lines, err, out)
	}
}

// codeExamples returns a page's blocks of code in a language, aimed at a node.
func codeExamples(n *node, page, language string) string {
	return codeBlocks(n, readAll(n.t, "../docs/"+page), language)
}

func codeBlocks(n *node, markdown, language string) (code string) {
	codeBlock := regexp.MustCompile("(?s)```" + language + "\n(.*?)```")
	for _, block := range codeBlock.FindAllStringSubmatch(markdown, -1) {
		code += strings.ReplaceAll(block[1], "localhost:7700", n.listen)
	}
	return code
}

func TestEachRecipePrintsWhatItShows(t *testing.T) {
	t.Parallel()
	requireProgram(t, "curl")
	requireProgram(t, "jq")
	recipes := strings.Split(readAll(t, "../docs/recipes.md"), "\n## ")[1:]
	if len(recipes) == 0 {
		t.Fatal("there are no recipes")
	}
	for _, recipe := range recipes {
		title, _, _ := strings.Cut(recipe, "\n")
		t.Run(title, func(t *testing.T) {
			t.Parallel()
			n := startNode(t)
			want := codeBlocks(n, recipe, "text")
			got, err := run(t, "sh", "-ec", codeBlocks(n, recipe, "sh"))
			if err != nil || got != want || want == "" {
				t.Errorf("it gave %v:\n%s\nwant:\n%s", err, got, want)
			}
		})
	}
}

func TestTheTutorialRuns(t *testing.T) {
	t.Parallel()
	curl := requireProgram(t, "curl")
	python := requireProgram(t, "python3")
	n := startNode(t)
	shellCode := strings.ReplaceAll(codeExamples(n, "tutorial.md", "sh"), "curl", curl+" --fail")
	goFile := writeFile(t, "main.go", codeExamples(n, "tutorial.md", "go"))
	for _, step := range []struct {
		want string
		argv []string
	}{
		{`{"rank":1,"member":"ana","score":70}`, []string{"sh", "-ec", shellCode}},
		{"1 bo 50\n2 cy 45\n3 ana 30\n", []string{python, "-c", codeExamples(n, "tutorial.md", "python")}},
		{"1 di 60\n2 bo 50\n3 cy 45\n", []string{"go", "run", goFile}},
	} {
		if out, err := run(t, step.argv...); err != nil || !strings.Contains(out, step.want) {
			t.Fatalf("%s gave %v: %s\nwant %s", step.argv[0], err, out, step.want)
		}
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
	expectAllMentioned(t, readAll(t, "../*/*_test.go", "../*/*/*_test.go"), `Test[A-Z]\w+`, manual)
	for _, command := range [][]string{{program("rungd")}, {program("rung"), "import"}} {
		help, err := run(t, append(command, "--help")...)
		must(t, err)
		expectAllMentioned(t, manual+"--help --version", `--[a-z-]+`, help)
	}
	help := mustRun(t, program("rung"), "--help")
	commands := regexp.MustCompile(`(?m)^  ([a-z]+)`).ReplaceAllString(help, "`rung $1")
	expectAllMentioned(t, readAll(t, "../docs/cli.md"), "`rung [a-z]+", commands)
}
