// Package keys reads the file of API keys, and holds the keys that are in force.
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

// Role is what a key may do.
type Role int

// Each role includes those before it. None is what a route needs if anybody may use it.
const (
	None Role = iota
	Read
	Write
	Admin
)

var roleNames = []string{None: "", Read: "read", Write: "write", Admin: "admin"}

func (r Role) String() string { return roleNames[r] }

// secretHash is how a key is looked up, so that the time of a look-up tells nothing about the secrets.
type secretHash [sha256.Size]byte

// entry is a line of the file, without its secret.
type entry struct {
	role Role
	name string
}

// File is the content of a keys file. It never changes.
type File struct{ entries map[secretHash]entry }

// Parse reads lines of ROLE KEY NAME. Its errors quote nothing, as any field might be a secret.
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
	if len(fields) < 3 {
		return entry{}, fmt.Errorf("want ROLE KEY NAME, found %d fields", len(fields))
	}
	role := Role(slices.Index(roleNames, fields[0]))
	if role <= None {
		return entry{}, errors.New("the role must be read, write or admin")
	}
	if strings.HasPrefix(fields[1], `"`) {
		return entry{}, errors.New("only the name may be in quotes, and the key comes before it")
	}
	match := namePattern.FindStringSubmatch(strings.Join(fields[2:], " "))
	if match == nil {
		return entry{}, errors.New(`want ROLE KEY NAME and nothing after it; ` +
			`put a name with a space, "=" or a leading "#" in double quotes, and a comment on a line of its own`)
	}
	name := match[1] + match[2]
	if board.CheckText("", name, maxNameBytes) != nil {
		return entry{}, fmt.Errorf("the name must be 1 to %d bytes of UTF-8", maxNameBytes)
	}
	return entry{role, name}, nil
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
