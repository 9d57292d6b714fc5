// Package sheet writes users' text into CSV so that a spreadsheet shows it and never runs it, and
// reads such text back exactly.
//
// An apostrophe goes wherever a formula could begin: at the start of the text, and after any
// character at which a spreadsheet set to another separator would start a new cell. Apostrophes
// already standing there get one more, which makes the escape reversible.
package sheet

import (
	"regexp"
	"slices"
	"strings"
)

const (
	cellBreaks   = ";\t\r\n"
	formulaStart = "=+-@"
)

// needsGuard says whether an apostrophe belongs before text[i:].
func needsGuard(text string, i int) bool {
	if i > 0 && strings.IndexByte(cellBreaks, text[i-1]) < 0 {
		return false
	}
	rest := strings.TrimLeft(text[i:], "'")
	switch {
	case rest == "":
		return false
	case i == 0 && strings.IndexByte("\t\r\n", rest[0]) >= 0:
		return true
	case i > 0 && text[i-1] == '\r' && rest[0] == '\n':
		return true // CSV readers would turn CR LF into LF
	}
	rest = strings.TrimLeft(rest, ` "`)
	return rest != "" && strings.IndexByte(formulaStart, rest[0]) >= 0
}

// AppendField writes text as one CSV field. It quotes whatever an importer would otherwise trim or doubt.
func AppendField(dst []byte, text string) []byte {
	quoted := strings.ContainsAny(text, `,"`+cellBreaks) || Doubtful(text)
	if quoted {
		dst = append(dst, '"')
	}
	for i := range len(text) {
		if needsGuard(text, i) {
			dst = append(dst, '\'')
		}
		if dst = append(dst, text[i]); text[i] == '"' {
			dst = append(dst, '"')
		}
	}
	if quoted {
		dst = append(dst, '"')
	}
	return dst
}

// Unguard takes the apostrophes of AppendField out of a field's value.
func Unguard(text string) string {
	if !strings.Contains(text, "'") {
		return text
	}
	plain := make([]byte, 0, len(text))
	for i := range len(text) {
		if text[i] != '\'' || !needsGuard(text, i) {
			plain = append(plain, text[i])
		}
	}
	return string(plain)
}

var scientific = regexp.MustCompile(`^\d([.,]\d+)?E\+\d+$`)

// Rounded reports whether text looks like a long numeric id that a spreadsheet cut to 7.65612E+16.
func Rounded(text string) bool { return strings.Contains(text, "E+") && scientific.MatchString(text) }

var wholeWithFraction = regexp.MustCompile(`^\d+\.0+$`)

// Floated reports whether text looks like a numeric id that a program wrote as floating point, such as 101.0.
func Floated(text string) bool {
	return strings.Contains(text, ".0") && wholeWithFraction.MatchString(text)
}

// HasUnseen reports whether text has a control character that no editor shows, such as the NULs that pad a
// fixed-width field, or a terminal's colour codes.
func HasUnseen(text string) bool {
	return strings.ContainsFunc(text, func(r rune) bool { return r < ' ' && r != '\t' && r != '\r' && r != '\n' })
}

var totalLabels = []string{"total", "totals", "subtotal", "grand total", "sum", "summe", "gesamt", "totale", "итого", "合计", "总计", "合計", "합계"}

// TotalLabel reports whether text is a word that people put beside a column's sum.
func TotalLabel(text string) bool {
	text = strings.TrimSuffix(text, ":")
	return slices.ContainsFunc(totalLabels, func(label string) bool { return strings.EqualFold(label, text) })
}

// Doubtful reports whether text, without quotes, might not be meant as it stands.
func Doubtful(text string) bool {
	return strings.TrimSpace(text) != text || Rounded(text) || Floated(text) || HasUnseen(text) || TotalLabel(text)
}
