package board

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"math/bits"

	"github.com/zeebo/xxh3"
)

// The results of the functions in this file are stored, so the functions must not change.

// HashBytes is the length of a keyed hash, and of its key.
const HashBytes = 16

// ShardOf places a member. The board plays no part, so all that is known of a member lies in one shard.
func ShardOf(member string, shards int) int {
	shard, _ := bits.Mul64(xxh3.HashString(member), uint64(shards))
	return int(shard)
}

// ErasureBucket narrows the search for an erased member without telling who they are. It is the top
// 24 bits of the hash that placed them.
func ErasureBucket(member string) uint32 { return uint32(xxh3.HashString(member) >> 40) }

// KeyedHash is the HMAC-SHA256 of a text, cut to HashBytes.
func KeyedHash(key []byte, text string) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(text))
	return mac.Sum(nil)[:HashBytes]
}

// HashUser returns all that is stored of a user. The hash differs from board to board.
func HashUser(def *Definition, user string) []byte {
	if def.Key == nil {
		return KeyedHash(binary.LittleEndian.AppendUint64(nil, def.Incarnation), user)
	}
	return KeyedHash(def.Key, user)
}
