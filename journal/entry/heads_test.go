package entry

import "testing"

func TestOnlyOneOfTwoWritersExtendsTheLog(t *testing.T) {
	const shard, catalog, ana, bo = 0, 1, 11, 22
	heads := &Heads{Slots: make([]Head, 2)}
	for i, step := range []struct {
		what  string
		entry Entry
		want  Verdict
	}{
		{"the first fence", Entry{Kind: Fence, Writer: ana}, Accepted},
		{"a rival that has not seen it", Entry{Kind: Fence, Writer: bo}, Fenced},
		{"the owner's batch", Entry{Kind: Batch, Writer: ana, Sequence: 2}, Accepted},
		{"its duplicate", Entry{Kind: Batch, Writer: ana, Sequence: 2}, Fenced},
		{"a batch without a fence", Entry{Kind: Batch, Writer: bo, Sequence: 3}, Fenced},
		{"a takeover", Entry{Kind: Fence, Writer: bo, Sequence: 1}, Accepted},
		{"the old owner's batch", Entry{Kind: Batch, Writer: ana, Sequence: 4}, Fenced},
		{"a change of the rules", Entry{Kind: Batch, Slot: catalog, Sequence: 1, Flags: ChangesRules}, Accepted},
		{"a batch by the old rules", Entry{Kind: Batch, Writer: bo, Sequence: 4, Flags: NeedsRules}, Outdated},
		{"one by the new rules", Entry{Kind: Batch, Writer: bo, Sequence: 4, Flags: NeedsRules, Catalog: 1}, Accepted},
	} {
		decoded, err := Decode(step.entry.Encode())
		if got := heads.Apply(&decoded); err != nil || got != step.want || heads.Index != uint64(i+1) {
			t.Errorf("%s: the verdict is %v, want %v (%v)", step.what, got, step.want, err)
		}
	}
	if got := heads.Slots[shard]; got.Sequence != 4 || got.Owner != bo || got.Fence != 3 {
		t.Errorf("the shard ends at %+v", got)
	}
}
