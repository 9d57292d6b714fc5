package shard

import (
	"hash/maphash"

	"github.com/tidwall/btree"

	"github.com/rungdb/rung/ranking"
)

// maxListedMembers is the size up to which the directory lists a table's members. A larger table is searched for
// every member instead: there can be only few of those, and listing them would cost a quarter more memory.
const maxListedMembers = 2048

// directory knows which tables of scores a member is in, so that hiding or erasing them need not visit every board.
type directory struct {
	// listings has an element for each member of each listed table. It is a hash of the member's id in the high
	// half, and the table's number in the low half.
	listings btree.Set[uint64]
	// listed has the tables by their number. Number 0 is not used, and that of a packed board has nil.
	listed      []*table
	freeNumbers []uint32
	unlisted    map[*table]struct{}
	meter       *ranking.Meter
}

// Players choose their ids, so they must not be able to predict the hash.
var directorySeed = maphash.MakeSeed()

func newDirectory(meter *ranking.Meter) directory {
	return directory{listed: []*table{nil}, unlisted: map[*table]struct{}{}, meter: meter}
}

func listingOf(member string, number uint32) uint64 {
	return maphash.String(directorySeed, member)<<32 | uint64(number)
}

// addTable takes an empty table.
func (d *directory) addTable(t *table) {
	if last := len(d.freeNumbers) - 1; last >= 0 {
		t.number = d.freeNumbers[last]
		d.freeNumbers = d.freeNumbers[:last]
		d.listed[t.number] = t
		return
	}
	t.number = uint32(len(d.listed))
	d.listed = append(d.listed, t)
}

// removeTable takes a table that still has its members.
func (d *directory) removeTable(t *table) {
	if t.number == 0 {
		delete(d.unlisted, t)
		return
	}
	for _, index := range t.all() {
		for item := range index.All() {
			d.removeMember(t, string(item.Member))
		}
	}
	d.listed[t.number] = nil
	d.freeNumbers = append(d.freeNumbers, t.number)
	t.number = 0
}

// addMember takes a member who has just been added to a table.
func (d *directory) addMember(t *table, member string) {
	if t.number == 0 {
		return
	}
	listings := d.listings.Len()
	d.listings.Insert(listingOf(member, t.number))
	d.meter.Add((d.listings.Len() - listings) * listingBytes)
	// Two members with one hash would share a listing, and removing either would lose the other.
	hashCollides := d.listings.Len() == listings
	if hashCollides || t.len() > maxListedMembers {
		d.removeTable(t)
		d.unlisted[t] = struct{}{}
	}
}

func (d *directory) removeMember(t *table, member string) {
	if t.number == 0 {
		return
	}
	listings := d.listings.Len()
	d.listings.Delete(listingOf(member, t.number))
	d.meter.Add((d.listings.Len() - listings) * listingBytes)
}

// tablesOf lists the tables of scores that have a member, in no order. packed returns that of a packed board.
func (d *directory) tablesOf(member string, packed func(number uint32) *table) (tables []*table) {
	addIfMember := func(t *table) {
		if _, found := t.get(member); found {
			tables = append(tables, t)
		}
	}
	first := listingOf(member, 0)
	d.listings.Ascend(first, func(listing uint64) bool {
		if listing>>32 != first>>32 {
			return false
		}
		if t := d.listed[uint32(listing)]; t != nil {
			addIfMember(t)
		} else {
			addIfMember(packed(uint32(listing)))
		}
		return true
	})
	for t := range d.unlisted {
		addIfMember(t)
	}
	return tables
}
