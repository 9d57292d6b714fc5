package shard

import (
	"cmp"
	"iter"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/board/window"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/ranking"
)

const (
	// sentEntryBytes is about what an entry takes on the link, besides member and meta.
	sentEntryBytes = 32
	sentRunBytes   = 256
	// maxToRecheck bounds the members that one request asks about.
	maxToRecheck = 2000
	// maxCopiedErasedBytes is the most erased slots of one board that fit in a batch that is nearly full.
	maxCopiedErasedBytes = 96 << 10
	// erasedSlotsPerAnswer bounds one answer to another region.
	erasedSlotsPerAnswer = 8000
)

// Exchange is what a shard tells the same shard of other regions, and what it knows of theirs. It only reads.
type Exchange struct{ state *State }

// Exchange returns the shard's side of replication between regions.
func (s *State) Exchange() Exchange { return Exchange{s} }

// Cursor is how far the shard has followed a region, or nil.
func (x Exchange) Cursor(region string) *stored.RemoteCursor { return x.state.cursors[region] }

// Cursors lists those of all regions that the shard has ever followed.
func (x Exchange) Cursors() []*stored.RemoteCursor { return sortedValues(x.state.cursors) }

// Followed is what the shard has of a region's scores on a board, or nil.
func (x Exchange) Followed(incarnation board.Incarnation, region string) *stored.Followed {
	return x.state.Boards.get(incarnation).readExtras().followed[region]
}

// Scan answers with a run of entries, and takes their size off a budget. It needs no stable view: a member whose
// score changes during the scan may be skipped, and Changes delivers them later.
func (x Exchange) Scan(boards *catalog.Catalog, scan *wire.Scan, budget *int) *wire.Run {
	*budget -= sentRunBytes
	def := boards.Globals().Counterpart(scan.Board.Domain())
	if def == nil || scan.Origin != "" && x.Followed(def.Incarnation, scan.Origin).GetEpoch() != scan.Epoch {
		return new(wire.Run)
	}
	b := x.state.Boards.get(def.Incarnation)
	run := &wire.Run{Board: stored.DefinitionOf(def.GlobalIdentity()), Ended: true}
	if scan.Origin == "" {
		run.Progress = b.progress()
	}
	charge := func(entry *wire.Mirrored) *wire.Mirrored {
		*budget -= sentEntryBytes + len(entry.Member) + len(entry.Meta)
		return entry
	}
	for _, asked := range scan.ToRecheck {
		entry := currentEntry(b, scan.Origin, periodMember{asked.Period, asked.Member})
		run.ToRecheck = append(run.ToRecheck, charge(entry))
	}
	for t, item := range walk(b, scan.Origin, scan.After, scan.HiddenFrom) {
		if *budget <= 0 && len(run.Entries) > 0 {
			run.Ended = false
			break
		}
		run.Entries = append(run.Entries, charge(mirroredEntry(t, item)))
	}
	return run
}

// AdvanceScan moves a scan past a run that has been taken into origin's tables, and reports whether it is done. A
// member whom those tables have within the run's range, and whom the run lacks, has been deleted or has moved. The
// next request asks which.
func (x Exchange) AdvanceScan(incarnation board.Incarnation, origin string, scan *wire.Scan, run *wire.Run) bool {
	from := scan.After
	if len(run.Entries) > 0 {
		scan.After = run.Entries[len(run.Entries)-1]
	}
	scan.ToRecheck = nil
	if scan.HiddenFrom != 0 {
		return run.Ended
	}
	sent := make(map[periodMember]bool, len(run.Entries))
	for _, entry := range slices.Concat(run.Entries, run.ToRecheck) {
		sent[periodMember{entry.Period, entry.Member}] = true
	}
	for t, item := range walk(x.state.Boards.get(incarnation), origin, from, 0) {
		if !run.Ended && isAfter(t, item, scan.After) {
			break
		}
		if sent[periodMember{t.key.period, string(item.Member)}] {
			continue
		}
		scan.ToRecheck = append(scan.ToRecheck, &wire.Mirrored{Period: t.key.period, Member: string(item.Member)})
		if len(scan.ToRecheck) == maxToRecheck {
			scan.After = mirroredEntry(t, item)
			break
		}
	}
	return run.Ended && len(scan.ToRecheck) == 0
}

func isAfter(t *table, item ranking.Item, last *wire.Mirrored) bool {
	return cmp.Or(cmp.Compare(t.key.period, last.Period), item.Key().Compare(keyOf(t, last))) > 0
}

// A place in a scan of erasures, hides and profiles is one of these bytes, and then the last key that was sent.
const (
	inErasures byte = iota
	inHides
	inProfiles
)

// ScanModeration adds to a feed the next erasures, then hides and then profiles, whichever region made them.
func (x Exchange) ScanModeration(after []byte, feed *wire.Feed, budget *int) {
	if len(after) == 0 {
		after = []byte{inErasures}
	}
	lastKey := string(after[1:])
	charge := func(part byte, key string, size int) (goOn bool) {
		*budget -= sentEntryBytes + size
		if *budget <= 0 {
			feed.ModerationNext = append([]byte{part}, key...)
		}
		return *budget > 0
	}
	if after[0] == inErasures {
		x.state.Erasures.all.Ascend(lastKey+"\x00", func(key string, erasure *stored.Erasure) bool {
			feed.Erasures = append(feed.Erasures, erasure)
			return charge(inErasures, key, proto.Size(erasure))
		})
		lastKey = ""
	}
	if feed.ModerationNext == nil && after[0] <= inHides {
		x.state.Hides.byMember.Ascend(lastKey+"\x00", func(key string, hide *stored.Hide) bool {
			feed.Hides = append(feed.Hides, hide)
			return charge(inHides, key, proto.Size(hide))
		})
		lastKey = ""
	}
	if feed.ModerationNext != nil {
		return
	}
	for profile := range x.state.Profiles.after(parseProfilePlace(lastKey)) {
		feed.Profiles = append(feed.Profiles, profile)
		if !charge(inProfiles, placeOfProfile(profile), proto.Size(profile)) {
			return
		}
	}
}

// ErasedPlaces tells another region which places erased members have kept in sealed global standings.
func (x Exchange) ErasedPlaces(boards *catalog.Catalog, queries []*wire.PlacesQuery) *wire.ErasedPlaces {
	answer := &wire.ErasedPlaces{Erasures: x.state.Erasures.Digest()}
	sent := 0
	for _, query := range queries {
		places := new(wire.BoardPlaces)
		if def := boards.Globals().Counterpart(query.Board.Domain()); def != nil && sent < erasedSlotsPerAnswer {
			places = erasedPlaces(x.state.Boards.get(def.Incarnation), query)
		}
		sent += len(places.ErasedSlots)
		answer.Boards = append(answer.Boards, places)
	}
	return answer
}

func erasedPlaces(b *boardState, query *wire.PlacesQuery) *wire.BoardPlaces {
	places := &wire.BoardPlaces{Through: min(query.Through, b.progress().GetSealedGlobal())}
	isAsked := func(key tableKey) bool {
		return key.kind == kindGlobal && query.After < key.period && key.period <= places.Through
	}
	for _, t := range b.sortedTables(isAsked) {
		for _, slot := range t.erasedSlots {
			if slot.Rank != 0 { // A member who was erased while their period was leaving memory has no rank.
				places.ErasedSlots = append(places.ErasedSlots, slot)
			}
		}
	}
	if sizeOfSlots(places.ErasedSlots) > maxCopiedErasedBytes {
		places.ErasedSlots = nil
		places.TooMany = true
	}
	return places
}

// Expired looks at some of a region's entries on a board with a window, after one if that is not nil. It lists those
// whose last points have left the window, and returns where to go on, or nil at the end. It is for a region that is
// not there to say so itself.
func (x Exchange) Expired(
	def *board.Definition, origin string, after *wire.Mirrored, now int64,
) (expired []*wire.Mirrored, next *wire.Mirrored) {
	w := window.Of(def)
	seen := 0
	for t, item := range walk(x.state.Boards.get(def.Incarnation), origin, after, 0) {
		if w.Expires(w.BucketAt(t.board.order.Standing(item).Tie)) <= now {
			expired = append(expired, &wire.Mirrored{Member: string(item.Member)})
		}
		seen++
		if seen == maxToRecheck {
			return expired, mirroredEntry(t, item)
		}
	}
	return expired, nil
}

// walk yields a region's entries by period and rank, after one if that is not nil. Unless hiddenFrom is 0, it yields
// only the hidden entries of the sealed periods from that one on.
func walk(b *boardState, origin string, after *wire.Mirrored, hiddenFrom int64) iter.Seq2[*table, ranking.Item] {
	isWanted := func(key tableKey) bool {
		if key != regionKey(key.period, origin) || after != nil && key.period < after.Period {
			return false
		}
		return hiddenFrom == 0 || key.period >= hiddenFrom && b.isSealed(ownKey(key.period))
	}
	return func(yield func(*table, ranking.Item) bool) {
		for _, t := range b.sortedTables(isWanted) {
			indexes := t.all()
			if hiddenFrom != 0 {
				indexes = indexes[1:]
			}
			offset := 0
			if after != nil && t.key.period == after.Period {
				offset = indexes.Ahead(keyOf(t, after).Next())
			}
			for item := range indexes.From(offset) {
				if !yield(t, item) {
					return
				}
			}
		}
	}
}

// currentEntry has no standing if the member has no score.
func currentEntry(b *boardState, origin string, who periodMember) *wire.Mirrored {
	t := b.find(regionKey(who.period, origin))
	if item, found := t.get(who.member); found {
		return mirroredEntry(t, item)
	}
	return &wire.Mirrored{Period: who.period, Member: who.member}
}

func mirroredEntry(t *table, item ranking.Item) *wire.Mirrored {
	member := string(item.Member)
	return &wire.Mirrored{
		Period:   t.key.period,
		Member:   member,
		Standing: t.standingOf(item),
		Meta:     slices.Clone(item.Meta),
		// In an open table of this region, hides travel by themselves.
		Hidden: (t.key.kind == kindRemote || t.board.isSealed(t.key)) && t.isHidden(member),
	}
}

func keyOf(t *table, entry *wire.Mirrored) ranking.Key {
	return t.board.order.Key(entry.Standing.Domain(), entry.Member)
}
