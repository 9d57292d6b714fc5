package ingest

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/sheet"
)

var usualColumns = Options{MemberColumn: "member", ScoreColumn: "score", AtColumn: DefaultAtColumn}

// readMembers returns the members of a file's good rows, and the error that ended the reading, if any.
func readMembers(t *testing.T, file []byte) (members []string, _ error) {
	reader, err := openRows(bytes.NewReader(file), usualColumns)
	for lastLine := 0; err == nil; {
		var r row
		r, err = reader.next()
		if err == nil {
			if r.line <= lastLine {
				t.Fatalf("line %d follows line %d", r.line, lastLine)
			}
			lastLine = r.line
			members = append(members, r.member)
		} else if _, isBadRow := errors.AsType[*RowError](err); isBadRow {
			err = nil
		}
	}
	if errors.Is(err, io.EOF) {
		return members, nil
	}
	return members, err
}

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	for name, file := range map[string]string{
		"plain":            "member,score\nana,1\nbo,2\n",
		"by Windows":       "\uFEFFMember;Score\r\nana;1\r\n\r\nbo;2",
		"with a title":     "Week 7\n\nscore\tmember\n1\tana\n2\tbo\n",
		"quoted or padded": "\"member\", \"score\"\n\"ana\", 1\n bo , 2\n",
	} {
		if got, err := readMembers(t, []byte(file)); !slices.Equal(got, []string{"ana", "bo"}) || err != nil {
			t.Errorf("%s: the members are %q, %v", name, got, err)
		}
	}
}

func FuzzAnyFileIsReadOrRefused(f *testing.F) {
	f.Add([]byte("title\nmember;score;at\n\"a\n\"\"b\";1,5;2027-01-01\n;;\nTotal;3\n"))
	f.Add([]byte("member,score\n\"open,1\n"))
	f.Add([]byte("\xff\xfem\x00e\x00"))
	f.Fuzz(func(t *testing.T, file []byte) {
		if members, _ := readMembers(t, file); len(members) > len(file) {
			t.Errorf("%d bytes give %d rows", len(file), len(members))
		}
	})
}

func FuzzAnExportedMemberIsImportedUnchanged(f *testing.F) {
	for _, member := range []string{"ana", " a ", "=1+1", "'=x", "a,\"b\"\nc", "1.5E+17", "7.0", "Total"} {
		f.Add(member)
	}
	f.Fuzz(func(t *testing.T, member string) {
		if board.CheckMember(member) != nil {
			t.Skip("that is no member's id")
		}
		file := append(sheet.AppendField([]byte("member,score\n"), member), ",1\n"...)
		if got, err := readMembers(t, file); len(got) != 1 || got[0] != member {
			t.Errorf("%q is exported as %q, and read as %q, %v", member, file, got, err)
		}
	})
}
