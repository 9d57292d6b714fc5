package board

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"hash"
	"strconv"
)

// TokenKey is the secret with which the table's tokens are made.
func (t Table) TokenKey() []byte {
	switch {
	case !t.Global:
		return t.Def.Key
	case t.Def.Sharing != nil:
		return t.Def.Sharing.Key
	}
	return nil
}

// Checksum sums up standings so that erasing a member leaves the sum valid. It is the SHA-256 of a line
// "rank,score,token" for each entry, with a score for each of the board's columns.
type Checksum struct {
	// Count is the number of entries added.
	Count int

	table    Table
	mac, sum hash.Hash
	buffer   []byte
}

// NewChecksum begins the checksum of a table whose tokens are made with key.
func NewChecksum(t Table, key []byte) *Checksum {
	return &Checksum{table: t, mac: hmac.New(sha256.New, key), sum: sha256.New()}
}

// Token returns the number that stands for a member in this period. It is never 0.
func (c *Checksum) Token(member string) uint64 {
	c.mac.Reset()
	c.buffer = append(binary.BigEndian.AppendUint64(c.buffer[:0], uint64(c.table.Period)), member...)
	c.mac.Write(c.buffer)
	return binary.BigEndian.Uint64(c.mac.Sum(c.buffer[:0])) | 1
}

// Add takes the next entry, and sets its token. An erased entry has kept its own.
func (c *Checksum) Add(e *Entry) {
	c.Count++
	if e.Member != "" {
		e.Token = c.Token(e.Member)
	}
	line := append(strconv.AppendInt(c.buffer[:0], int64(e.Ranks[Ordinal]), 10), ',')
	line = append(c.table.Def.AppendScores(line, e.Standing()), ',')
	c.buffer = append(AppendToken(line, e.Token), '\n')
	c.sum.Write(c.buffer)
}

// Sum returns the checksum of the entries so far.
func (c *Checksum) Sum() []byte { return c.sum.Sum(nil) }

// AppendToken writes a token as 16 hexadecimal digits.
func AppendToken(dst []byte, token uint64) []byte {
	var raw [8]byte
	binary.BigEndian.PutUint64(raw[:], token)
	return hex.AppendEncode(dst, raw[:])
}
