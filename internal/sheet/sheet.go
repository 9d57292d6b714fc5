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

// needsEscape says whether an apostrophe belongs before text[i:].
func needsEscape(text string, i int) bool {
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

// isPlainID is a quick test for the usual id, which needs no quotes or escapes and raises no doubt. It has a digit, as
// no label of a total does, and otherwise only letters and inner dashes or underscores.
func isPlainID(text string) bool {
	hasDigit := false
	for i := range len(text) {
		switch c := text[i]; {
		case '0' <= c && c <= '9':
			hasDigit = true
		case 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z', i > 0 && (c == '-' || c == '_'):
		default:
			return false
		}
	}
	return hasDigit
}

// AppendField writes text as one CSV field. It quotes whatever an importer would otherwise trim or doubt.
func AppendField(dst []byte, text string) []byte {
	if isPlainID(text) {
		return append(dst, text...)
	}
	quoted := strings.ContainsAny(text, `,"`+cellBreaks) || AmbiguousUnquoted(text)
	if quoted {
		dst = append(dst, '"')
	}
	for i := range len(text) {
		if needsEscape(text, i) {
			dst = append(dst, '\'')
		}
		dst = append(dst, text[i])
		if text[i] == '"' {
			dst = append(dst, '"')
		}
	}
	if quoted {
		dst = append(dst, '"')
	}
	return dst
}

// Unescape removes from a field's value the apostrophes that AppendField added.
func Unescape(text string) string {
	if !strings.Contains(text, "'") {
		return text
	}
	plain := make([]byte, 0, len(text))
	for i := range len(text) {
		if text[i] != '\'' || !needsEscape(text, i) {
			plain = append(plain, text[i])
		}
	}
	return string(plain)
}

var scientific = regexp.MustCompile(`^\d([.,]\d+)?E\+\d+$`)

// LooksRounded reports whether text looks like a long numeric id that a spreadsheet cut to 7.65612E+16.
func LooksRounded(text string) bool {
	return strings.Contains(text, "E+") && scientific.MatchString(text)
}

var wholeWithFraction = regexp.MustCompile(`^\d+\.0+$`)

// LooksLikeFloat reports whether text looks like a numeric id that a program wrote as floating point, such as 101.0.
func LooksLikeFloat(text string) bool {
	return strings.Contains(text, ".0") && wholeWithFraction.MatchString(text)
}

// HasControlCharacter reports whether text has a control character that no editor shows, such as the NULs that
// pad a fixed-width field, or a terminal's colour codes.
func HasControlCharacter(text string) bool {
	return strings.ContainsFunc(text, func(r rune) bool { return r < ' ' && r != '\t' && r != '\r' && r != '\n' })
}

var totalLabels = []string{
	"total", "totals", "subtotal", "grand total", "sum", "summe", "gesamt", "totale", "итого", "合计", "总计", "合計", "합계",
}

// IsTotalLabel reports whether text is a word that people put beside a column's sum.
func IsTotalLabel(text string) bool {
	text = strings.TrimSuffix(text, ":")
	return slices.ContainsFunc(totalLabels, func(label string) bool { return strings.EqualFold(label, text) })
}

// AmbiguousUnquoted reports whether an importer would trim or question text if it were not in quotes.
func AmbiguousUnquoted(text string) bool {
	if isPlainID(text) {
		return false
	}
	return strings.TrimSpace(text) != text || LooksRounded(text) || LooksLikeFloat(text) ||
		HasControlCharacter(text) || IsTotalLabel(text)
}
