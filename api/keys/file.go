// Package keys reads the file of API keys, holds the keys that are in force, and checks players' tokens.
//
// A key's secret is kept only as a hash, and no error quotes any part of the file.
package keys

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/rungdb/rung/board"
)

const maxNameBytes = 128

// secretHash is how a key is looked up, so that the time of a look-up tells nothing about the secrets.
type secretHash [sha256.Size]byte

// entry is a line of the file, without its secret.
type entry struct {
	role        Role
	name        string
	boards      Scope
	isGuessable bool
}

// File is the content of a keys file. It never changes.
type File struct{ entries map[secretHash]entry }

// Parse reads lines of ROLE KEY NAME, each of which may end in boards=A,B.
// Its errors quote nothing, as any field might be a secret.
func Parse(text string) (*File, error) {
	file := &File{map[secretHash]entry{}}
	for i, line := range strings.Split(text, "\n") {
		fields := strings.Fields(line)
		if len(fields) == 0 || strings.HasPrefix(fields[0], "#") {
			continue
		}
		parsed, err := parseEntry(fields)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
		hash := sha256.Sum256([]byte(fields[1]))
		if _, twice := file.entries[hash]; twice {
			return nil, fmt.Errorf("line %d: an earlier line has the same key", i+1)
		}
		file.entries[hash] = parsed
	}
	if len(file.entries) == 0 {
		return nil, errors.New("it has no keys; each line is ROLE KEY NAME")
	}
	return file, nil
}

// namePattern matches a name in double quotes, or a word that cannot be a comment or an option. Anything else
// may be a restriction that its writer believes to hold, or part of a secret that was split by a space.
var namePattern = regexp.MustCompile(`^(?:"([^"]*)"|([^"#= ][^"= ]*))$`)

func parseEntry(fields []string) (entry, error) {
	var boards Scope
	// A quote shows that the field is the end of a name.
	if list, isScope := strings.CutPrefix(fields[len(fields)-1], "boards="); isScope && !strings.Contains(list, `"`) {
		var err error
		if boards, err = ParseScope(strings.Split(list, ",")); err != nil {
			return entry{}, err
		}
		fields = fields[:len(fields)-1]
	}
	if len(fields) < 3 {
		return entry{}, fmt.Errorf("want ROLE KEY NAME, found %d fields", len(fields))
	}
	role := Role(slices.Index(roleNames, fields[0]))
	if role < Read || role > Metrics {
		return entry{}, errors.New("the role must be read, write, admin, backup or metrics")
	}
	if boards != nil && role > Admin {
		return entry{}, fmt.Errorf("the role %s concerns all boards, so it takes no boards=", role)
	}
	if strings.HasPrefix(fields[1], `"`) {
		return entry{}, errors.New("only the name may be in quotes, and the key comes before it")
	}
	match := namePattern.FindStringSubmatch(strings.Join(fields[2:], " "))
	if match == nil {
		return entry{}, errors.New(`want ROLE KEY NAME and nothing after it but boards=A,B; ` +
			`put a name with a space, "=" or a leading "#" in double quotes, and a comment on a line of its own`)
	}
	name := match[1] + match[2]
	if board.CheckText("", name, maxNameBytes) != nil {
		return entry{}, fmt.Errorf("the name must be 1 to %d bytes of UTF-8", maxNameBytes)
	}
	return entry{role: role, name: name, boards: boards, isGuessable: len(fields[1]) < strongSecretBytes}, nil
}

// HasName reports whether any key has the name.
func (f *File) HasName(name string) bool {
	for _, e := range f.entries {
		if e.name == name {
			return true
		}
	}
	return false
}
