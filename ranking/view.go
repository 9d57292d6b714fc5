package ranking

import "slices"

// View is an index as it was at one moment. It can be read once, without a lock, while the index
// changes: leaves are copied before they are written, and records never are.
type View struct {
	index  *Index
	pins   *pins
	epoch  uint32
	count  int
	leaves []*leaf
	chunks chunks
	// ofWhole is set on the view of a subset. It accounts for the records that the view keeps.
	ofWhole *View
}

// pins is what an index knows of its open views.
type pins struct {
	meter    *Meter
	epochs   []uint32 // of the views, ascending
	retained []retained
}

// retained is memory that the index no longer uses, and that the views of some epochs may.
type retained struct {
	first, last uint32
	bytes       int
}

// retain counts something that was made in one epoch and replaced in another. p may be nil.
func (p *pins) retain(bytes int, made, replaced uint32) {
	if p == nil {
		return
	}
	oldest, _ := slices.BinarySearch(p.epochs, made+1)
	if oldest == len(p.epochs) {
		return
	}
	p.meter.pin(bytes)
	for i := range slices.Backward(p.retained) {
		if r := &p.retained[i]; r.first == p.epochs[oldest] && r.last == replaced {
			r.bytes += bytes
			return
		}
	}
	p.retained = append(p.retained, retained{p.epochs[oldest], replaced, bytes})
}

func (p *pins) release(epoch uint32) {
	p.epochs = slices.DeleteFunc(p.epochs, func(e uint32) bool { return e == epoch })
	p.retained = slices.DeleteFunc(p.retained, func(r retained) bool {
		inUse := slices.ContainsFunc(p.epochs, func(e uint32) bool { return r.first <= e && e <= r.last })
		if !inUse {
			p.meter.pin(-r.bytes)
		}
		return !inUse
	})
}

// View copies one pointer per leaf. Like a write, it needs the index to itself.
func (x *Index) View() *View {
	if x.pins == nil {
		x.pins = &pins{meter: x.meter}
	}
	x.epoch++
	x.pins.epochs = append(x.pins.epochs, x.epoch)
	v := &View{index: x, pins: x.pins, epoch: x.epoch, count: x.Len(), chunks: slices.Clone(x.chunks())}
	if x.isSubset() {
		v.ofWhole = x.extras.whole.View()
	}
	if x.tree != nil {
		v.leaves = make([]*leaf, 0, len(x.tree.leaves))
		x.tree.branches.Scan(func(it bounded) bool {
			v.leaves = append(v.leaves, it.branch.leaves[:it.branch.n]...)
			return true
		})
	} else if x.count > 0 {
		v.leaves = []*leaf{x.only}
	}
	return v
}

// Len is the number of members in the view.
func (v *View) Len() int { return v.count }

// Pinned is the most that the view keeps of what the index has replaced. It may run beside reads.
func (v *View) Pinned() (bytes int) {
	if v.ofWhole != nil {
		bytes = v.ofWhole.Pinned()
	}
	for _, r := range v.pins.retained {
		if r.first <= v.epoch && v.epoch <= r.last {
			bytes += r.bytes
		}
	}
	return bytes
}

// Close ends the view, and frees what it has kept even if a scan of it is left unfinished. That scan
// must not go on. Like a write, Close needs the index to itself.
func (v *View) Close() {
	if v.ofWhole != nil {
		v.ofWhole.Close()
	}
	v.pins.release(v.epoch)
	if v.index.pins == v.pins && len(v.pins.epochs) == 0 { // the index may have moved to fresh storage
		v.index.pins = nil
	}
	clear(v.chunks)
	v.leaves = nil
}

// takeLeaf returns the next leaf, or nil. The view lets go of it, so that one the index has replaced can be collected.
func (v *View) takeLeaf() *leaf {
	if len(v.leaves) == 0 {
		return nil
	}
	l := v.leaves[0]
	v.leaves[0] = nil
	v.leaves = v.leaves[1:]
	return l
}
