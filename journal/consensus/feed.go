package consensus

import (
	"github.com/rungdb/rung/journal/entry"
)

// feed turns committed entries into deliveries. It takes each index once, from whichever source has it first.
type feed struct {
	// heads is nil until the node knows of its region.
	heads      *entry.Heads
	regionID   uint64
	offers     *offers
	deliveries []entry.Delivery
}

func (f *feed) index() uint64 {
	if f.heads == nil {
		return 0
	}
	return f.heads.Index
}

// skipTo goes on from some heads, unless the feed is that far in the same region.
func (f *feed) skipTo(regionID uint64, heads *entry.Heads) {
	if regionID == f.regionID && heads.Index <= f.index() {
		return
	}
	f.regionID = regionID
	f.heads = heads
	for slot := range heads.Slots {
		f.deliver(entry.Delivery{Entry: entry.Entry{Slot: slot}, Skipped: true})
	}
}

func (f *feed) apply(index uint64, e *entry.Entry) {
	if f.heads == nil || index != f.heads.Index+1 {
		return
	}
	verdict := f.heads.Apply(e)
	if e.Kind == entry.None {
		return
	}
	own := f.offers.remove(e.ID)
	if e.Kind != entry.Copied && (own || verdict == entry.Accepted) {
		f.deliver(entry.Delivery{Entry: *e, Verdict: verdict, Own: own})
	}
}

func (f *feed) withdraw(batches []offer, why entry.Withdrawal) {
	for _, batch := range batches {
		e := entry.Entry{Kind: entry.Batch, Slot: batch.slot, ID: batch.id}
		f.deliver(entry.Delivery{Entry: e, Verdict: entry.Fenced, Own: true, Withdrawn: why})
	}
}

func (f *feed) deliver(d entry.Delivery) {
	d.Head = f.heads.Slots[d.Entry.Slot]
	d.CatalogChanged = f.heads.CatalogChanged
	f.deliveries = append(f.deliveries, d)
}

func (f *feed) take() []entry.Delivery {
	taken := f.deliveries
	f.deliveries = nil
	return taken
}
