package slots

import (
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"
)

func has(table *Table, hashOf HashOf, ref uint32) bool {
	_, found := table.Find(hashOf(ref), func(other uint32) bool { return other == ref })
	return found
}

func TestATableAgreesWithAMap(t *testing.T) {
	// There are few hashes, so they collide. The last is at home in the last line, so its probes wrap around.
	hashes := []uint64{0, 1, 1 << 63, 3<<62 | 0x80, 1<<64 - 1}
	hashOf := func(ref uint32) uint64 { return hashes[int(ref)%len(hashes)] }
	const refs = 150
	rapid.Check(t, func(t *rapid.T) {
		var table Table
		stored := map[uint32]bool{}
		for _, ref := range rapid.SliceOfN(rapid.Uint32Range(0, refs-1), 50, 600).Draw(t, "toggled") {
			if stored[ref] {
				table.Remove(hashOf(ref), ref, hashOf)
			} else {
				table.Add(hashOf(ref), ref, hashOf)
			}
			stored[ref] = !stored[ref]
		}
		for ref := range uint32(refs) {
			if found := has(&table, hashOf, ref); found != stored[ref] {
				t.Fatalf("reference %d is found: %t, and stored: %t", ref, found, stored[ref])
			}
		}
	})
}

func TestALargeTableGrowsAndShrinksInParts(t *testing.T) {
	const refs = 10 * splitAt
	hashOf := func(ref uint32) uint64 { return rand.NewPCG(uint64(ref), 1).Uint64() }
	var table Table
	for ref := range uint32(refs) {
		table.Add(hashOf(ref), ref, hashOf)
	}
	full := table.Bytes()
	if full > 8*refs {
		t.Errorf("%d references take %d bytes", refs, full)
	}
	for ref := range uint32(refs) {
		if ref%20 != 0 {
			table.Remove(hashOf(ref), ref, hashOf)
		}
	}
	for ref := range uint32(refs) {
		if found := has(&table, hashOf, ref); found != (ref%20 == 0) {
			t.Fatalf("reference %d is found: %t", ref, found)
		}
	}
	if table.Bytes() > full/3 {
		t.Errorf("a twentieth of the references take %d of %d bytes", table.Bytes(), full)
	}
}
