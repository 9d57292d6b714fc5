package slots

import (
	"testing"

	"pgregory.net/rapid"
)

func TestATableAgreesWithAMap(t *testing.T) {
	// There are few hashes, so they collide. The last is at home in the last cell, so its probes wrap around.
	hashes := []uint32{0, 1, 1 << 31, 3 << 30, 1<<32 - 1}
	hashOf := func(ref uint32) uint32 { return hashes[int(ref)%len(hashes)] }
	const refs = 60
	rapid.Check(t, func(t *rapid.T) {
		var table Table
		stored := map[uint32]bool{}
		for _, ref := range rapid.SliceOfN(rapid.Uint32Range(0, refs-1), 50, 200).Draw(t, "toggled") {
			if stored[ref] {
				table.Remove(hashOf(ref), ref)
			} else {
				table.Add(hashOf(ref), ref)
			}
			stored[ref] = !stored[ref]
		}
		for ref := range uint32(refs) {
			_, found := table.Find(hashOf(ref), func(other uint32) bool { return other == ref })
			if found != stored[ref] {
				t.Fatalf("reference %d is found: %t, and stored: %t", ref, found, stored[ref])
			}
		}
	})
}
