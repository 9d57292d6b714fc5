package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/rungdb/rung/api/keys"
)

type keysCommand struct {
	New newKeyCommand `cmd:"" help:"Print a line for the keys file, with a new random key."`
}

type newKeyCommand struct {
	Name   string   `arg:"" help:"Who uses the key. The audit trail shows it."`
	Role   string   `env:"-" enum:"read,write,admin,backup,metrics" default:"read" help:"One of: ${enum}."`
	Boards []string `env:"-" placeholder:"PATTERN" help:"Limit it to these, like arena,xp:*."`
}

type newKey struct {
	Role   string   `json:"role"`
	Key    string   `json:"key"`
	Name   string   `json:"name"`
	Boards []string `json:"boards,omitempty"`
	Line   string   `json:"line"`
}

func (cmd *newKeyCommand) Run(c *cli) error {
	if strings.ContainsAny(cmd.Name, "\"\r\n") || strings.ContainsFunc(strings.Join(cmd.Boards, ""), unicode.IsSpace) {
		return errors.New("a keys file cannot hold a name with a quote or a line break, or boards with a space")
	}
	key := newKey{Role: cmd.Role, Key: rand.Text() + rand.Text(), Name: cmd.Name, Boards: cmd.Boards}
	name := cmd.Name
	if strings.ContainsAny(name, " \t=#") {
		name = `"` + name + `"`
	}
	key.Line = strings.Join([]string{key.Role, key.Key, name}, " ")
	if len(cmd.Boards) > 0 {
		key.Line += " boards=" + strings.Join(cmd.Boards, ",")
	}
	if _, err := keys.Parse(key.Line); err != nil {
		return fmt.Errorf("a node would refuse this key: %w", errors.Unwrap(err))
	}
	return reportLine(c, key, key.Line)
}
