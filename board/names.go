package board

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/ranking"
)

// Limits of what users name and store.
const (
	MaxNameBytes   = 128
	MaxMemberBytes = ranking.MaxMemberBytes
	MaxMetaBytes   = 1024
)

// CheckName refuses a board name that the API does not allow.
func CheckName(name string) error {
	if err := CheckText("a board name", name, MaxNameBytes); err != nil {
		return err
	}
	if strings.ContainsFunc(name, func(r rune) bool { return r == '/' || unicode.IsControl(r) }) {
		return problem.New(problem.InvalidRequest, "board name %q has a / or a control character", name)
	}
	return nil
}

// CheckMember refuses a member id that the API does not allow.
func CheckMember(member string) error { return CheckText("a member", member, MaxMemberBytes) }

// CheckText refuses text that is empty, too long or not UTF-8.
func CheckText(what, text string, maxBytes int) error {
	if text == "" || len(text) > maxBytes {
		return problem.New(problem.InvalidRequest, "%s must be 1 to %d bytes, found %d", what, maxBytes, len(text))
	}
	if !utf8.ValidString(text) {
		return problem.New(problem.InvalidRequest, "%s must be UTF-8, found %q", what, text)
	}
	return nil
}
