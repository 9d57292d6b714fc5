package api

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/rungdb/rung/board"
)

const maxKeyNameBytes = 128

// keyHash is how a key is looked up, so that the time of a look-up tells nothing of the keys.
type keyHash [sha256.Size]byte

type key struct {
	role role
	name string
}

// Keys are the content of a keys file. They never change.
type Keys struct{ byHash map[keyHash]key }

// ParseKeys reads lines of ROLE KEY NAME. Its errors quote nothing, as any field might be a key.
func ParseKeys(text string) (*Keys, error) {
	keys := &Keys{map[keyHash]key{}}
	for i, line := range strings.Split(text, "\n") {
		fields := strings.Fields(line)
		if len(fields) == 0 || strings.HasPrefix(fields[0], "#") {
			continue
		}
		k, err := parseKey(fields)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
		hash := sha256.Sum256([]byte(fields[1]))
		if _, twice := keys.byHash[hash]; twice {
			return nil, fmt.Errorf("line %d: an earlier line has the same key", i+1)
		}
		keys.byHash[hash] = k
	}
	if len(keys.byHash) == 0 {
		return nil, errors.New("it has no keys; each line is ROLE KEY NAME")
	}
	return keys, nil
}

// keyName matches a name in double quotes, or a word that cannot be a comment or an option. Anything else
// may be a restriction that its writer believes to hold, or part of a key that was split by a space.
var keyName = regexp.MustCompile(`^(?:"([^"]*)"|([^"#= ][^"= ]*))$`)

func parseKey(fields []string) (key, error) {
	if len(fields) < 3 {
		return key{}, fmt.Errorf("want ROLE KEY NAME, found %d fields", len(fields))
	}
	k := key{role: role(slices.Index(roleNames, fields[0]))}
	if k.role <= roleNone {
		return key{}, errors.New("the role must be read, write or admin")
	}
	if strings.HasPrefix(fields[1], `"`) {
		return key{}, errors.New("only the name may be in quotes, and the key comes before it")
	}
	match := keyName.FindStringSubmatch(strings.Join(fields[2:], " "))
	if match == nil {
		return key{}, errors.New(`want ROLE KEY NAME and nothing after it; ` +
			`put a name with a space, "=" or a leading "#" in double quotes, and a comment on a line of its own`)
	}
	k.name = match[1] + match[2]
	if board.CheckText("", k.name, maxKeyNameBytes) != nil {
		return key{}, fmt.Errorf("the name must be 1 to %d bytes of UTF-8", maxKeyNameBytes)
	}
	return k, nil
}

// HasName reports whether any key has the name.
func (keys *Keys) HasName(name string) bool {
	for _, k := range keys.byHash {
		if k.name == name {
			return true
		}
	}
	return false
}
