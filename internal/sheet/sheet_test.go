package sheet

import (
	"bytes"
	"encoding/csv"
	"regexp"
	"testing"

	"pgregory.net/rapid"
)

func TestFields(t *testing.T) {
	for text, want := range map[string]string{
		"ana":      `ana`,
		"o'neil-2": `o'neil-2`,
		"'tis":     `'tis`,
		"=1+1":     `'=1+1`,
		"'=1+1":    `''=1+1`,
		" @SUM(1)": `"' @SUM(1)"`,
		"a;-cmd":   `"a;'-cmd"`,
		`a,"b"`:    `"a,""b"""`,
		"ana ":     `"ana "`,
	} {
		if got := string(AppendField(nil, text)); got != want {
			t.Errorf("%q is written as %s, want %s", text, got, want)
		}
	}
}

func TestAnyTextIsInertAndReadsBack(t *testing.T) {
	formula := regexp.MustCompile(`(^|[;\t\r\n])[ "]*[=+\-@]`)
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringOfN(rapid.RuneFrom([]rune("a'\" =-@,;\t\r\né")), 1, 12, -1).Draw(t, "text")
		field := AppendField(nil, text)
		if formula.Match(field) {
			t.Fatalf("%q can start a formula", field)
		}
		row, err := csv.NewReader(bytes.NewReader(append(field, ",1\n"...))).Read()
		if err != nil || Unescape(row[0]) != text {
			t.Fatalf("%q reads back as %q, %v", field, row, err)
		}
	})
}
