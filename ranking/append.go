package ranking

import "runtime"

// Appended is a member who is given to Append.
type Appended struct {
	Key
	Meta []byte
	Mark uint32
}

// Append adds new members who come after all others, in order, a whole leaf at a time. That is how a checkpoint is
// loaded. It returns how many of them it has added, from the first on. The next one needs Set, as the index is small
// or divided, too few are left for a leaf, or that member is out of order or not new.
func (x *Index) Append(members []Appended) (added int) {
	if x.tree == nil || x.extras != nil {
		return 0
	}
	before := x.Bytes()
	for left := len(members); left >= leafThin; left = len(members) - added {
		leaves := (left + leafRoomy - 1) / leafRoomy
		size := left / leaves
		count := x.appendLeaf(members[added:][:size])
		added += count
		if count < size {
			break
		}
	}
	x.meter.Add(x.Bytes() - before)
	return added
}

// appendLeaf is Append for the members of one leaf.
func (x *Index) appendLeaf(members []Appended) int {
	t := x.tree
	b := t.ordered[len(t.ordered)-1]
	last := b.leaves[b.n-1]
	if !last.before(last.len()-1, members[0].Key, x.chunks()) {
		return 0
	}
	entries := make([]entry, 0, leafCap)
	for i := range members {
		m := &members[i]
		if i%PrefetchBatch == 0 {
			x.touchSlots(members[i:min(i+PrefetchBatch, len(members))])
		}
		if i > 0 && members[i-1].Compare(m.Key) >= 0 {
			break
		}
		if _, isKnown := x.findRecord(m.Member); isKnown {
			break
		}
		entries = append(entries, entry{m.point(), x.remember(m.Key, m.Meta), m.Mark})
	}
	if len(entries) == 0 {
		return 0
	}
	l := t.addLeaf(entries, x.epoch)
	x.tellRecords(l, entries...)
	x.count += int32(len(entries))
	if b.n < branchRoomy {
		b.insert(b.n, l)
		t.counts.add(b.ordinal, int32(len(entries)))
		return len(entries)
	}
	b = newBranch(l.item(0, x.chunks()).Key())
	b.insert(0, l)
	t.branches.Set(bounded{b.bound, b})
	t.number(b)
	return len(entries)
}

// touchSlots lets the processor wait for the member table's lines of several members at once.
func (x *Index) touchSlots(members []Appended) {
	var hashes [PrefetchBatch]uint64
	for i := range members {
		hashes[i] = hashOf(members[i].Member)
	}
	var touched byte
	for _, hash := range hashes[:len(members)] {
		touched += x.tree.members.Touch(hash)
	}
	runtime.KeepAlive(touched)
}
