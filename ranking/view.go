package ranking

import "slices"

// View is an index as it was at one moment. It can be read once, without a lock, while the index
// changes: leaves are copied before they are written, and freed records wait to be reused.
type View struct {
	index  *Index
	pins   *pins
	epoch  uint32
	count  int
	leaves []*leaf
	chunks chunks
}

type pins struct {
	epochs []uint32 // of the open views, ascending
	freed  []freed  // ascending by epoch
}

// freed is a record that views of this epoch or an earlier one may still read.
type freed struct {
	ref   ref
	epoch uint32
}

// View copies one pointer per leaf. Like a write, it needs the index to itself.
func (x *Index) View() *View {
	if x.pins == nil {
		x.pins = &pins{}
	}
	x.epoch++
	x.pins.epochs = append(x.pins.epochs, x.epoch)
	v := &View{index: x, pins: x.pins, epoch: x.epoch, count: x.Len(), chunks: slices.Clone(x.records.chunks)}
	if x.tree != nil {
		v.leaves = make([]*leaf, 0, len(x.tree.leaves))
		x.tree.branches.Scan(func(it bounded) bool {
			v.leaves = append(v.leaves, it.branch.leaves[:it.branch.n]...)
			return true
		})
	} else if x.only != nil {
		v.leaves = []*leaf{x.only}
	}
	return v
}

// Len is the number of members in the view.
func (v *View) Len() int { return v.count }

// Close ends the view. Like a write, it needs the index to itself.
func (v *View) Close() {
	x, p := v.index, v.pins
	if x.pins != p {
		return // the index has moved to fresh storage
	}
	p.epochs = slices.DeleteFunc(p.epochs, func(e uint32) bool { return e == v.epoch })
	for len(p.freed) > 0 && (len(p.epochs) == 0 || p.freed[0].epoch < p.epochs[0]) {
		x.records.free(p.freed[0].ref)
		p.freed = p.freed[1:]
	}
	if len(p.epochs) == 0 {
		x.pins = nil
	}
}

// cursor lets go of each leaf as it passes, so that one the index has replaced can be collected.
func (v *View) cursor() cursor {
	next := func() *leaf {
		if len(v.leaves) == 0 {
			return nil
		}
		l := v.leaves[0]
		v.leaves[0], v.leaves = nil, v.leaves[1:]
		return l
	}
	return cursor{leaf: next(), chunks: v.chunks, next: next}
}
