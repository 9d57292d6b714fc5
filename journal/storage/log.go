package storage

import (
	"cmp"

	"github.com/cockroachdb/pebble/v2"
	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/journal/entry"
)

// recentBytes is how much of the log is kept in memory after it has been applied, for followers that lag a little.
const recentBytes = 2 << 20

// Log is a raft.Storage. Except for Save, its methods belong to the goroutine that runs Raft. Those of raft.Storage
// panic with an entry.Damage, as Raft would panic on any error of theirs.
type Log struct {
	db    *database
	index *index
	mark  *mark
	// progress is guarded by the database's lock writing.
	progress *stored.LogProgress
	node     uint64

	// These show the writes that have been reported as Saved. recent ends at last.
	last       uint64
	recent     []*raftpb.Entry
	recentSize int
}

func loadLog(db *database, x *index) (*Log, error) {
	l := &Log{db: db, index: x, progress: new(stored.LogProgress), last: x.base.Index}
	if err := db.get(progressKey, l.progress); err != nil {
		return nil, err
	}
	l.node = l.progress.Node
	err := db.iterate(indexKey(entryPrefix, l.last+1), []byte{entryPrefix + 1}, func(keys *pebble.Iterator) error {
		if keys.Last() {
			l.last = numberIn(keys.Key())
		}
		return nil
	})
	if err == nil && (l.node == 0 || l.last < max(x.applied.Index, l.progress.Commit)) {
		err = db.damaged("it ends at entry %d, and reached %d before", l.last, max(x.applied.Index, l.progress.Commit))
	}
	return l, err
}

// Node is this copy's Raft id.
func (l *Log) Node() uint64 { return l.node }

// Write is what Raft wants on disk.
type Write struct {
	Term, Vote, Commit uint64
	// Snapshot, unless it is nil, replaces the whole log.
	Snapshot *raftpb.Snapshot
	// Entries are consecutive, and replace all from the first of them on.
	Entries []*raftpb.Entry
	// replacesTail says that the log may now end beyond the last of the entries.
	replacesTail bool
}

// Append adds entries to a write. They may replace some that it has.
func (w *Write) Append(entries []*raftpb.Entry) {
	if len(entries) > 0 && len(w.Entries) > 0 {
		first := w.Entries[0].GetIndex()
		w.Entries = w.Entries[:max(entries[0].GetIndex(), first)-first]
	}
	w.Entries = append(w.Entries, entries...)
}

// Prepare must come before Save, and after Saved of the write before.
func (l *Log) Prepare(w *Write) {
	w.replacesTail = len(w.Entries) > 0 && w.Entries[len(w.Entries)-1].GetIndex() < l.last
}

// Save returns once a write is on disk. It may run in another goroutine, one call at a time.
func (l *Log) Save(w *Write) error {
	l.db.writing.Lock()
	defer l.db.writing.Unlock()
	var base *stored.LogBase
	if w.Snapshot != nil {
		base = new(stored.LogBase)
		if err := proto.Unmarshal(w.Snapshot.Data, base); err != nil {
			return err
		}
	}
	l.progress.Term = w.Term
	l.progress.Vote = w.Vote
	l.progress.Commit = w.Commit
	err := l.commit(func(b batch) {
		if base != nil {
			storeBase(b, base)
		}
		for _, e := range w.Entries {
			b.setEntry(e)
		}
		if w.replacesTail {
			b.deleteRange(indexKey(entryPrefix, w.Entries[len(w.Entries)-1].GetIndex()+1), []byte{entryPrefix + 1})
		}
	})
	if err == nil && base != nil {
		l.index.reset(base)
	}
	return err
}

// commit counts a write, and marks it once it is on disk. The caller must hold the database's lock writing.
func (l *Log) commit(fill func(batch)) error {
	l.progress.Writes++
	err := l.db.commit(func(b batch) {
		fill(b)
		b.setMessage(progressKey, l.progress)
	})
	if err != nil {
		return err
	}
	return l.mark.set(l.progress.Writes)
}

// Saved shows Raft a write that Save has finished.
func (l *Log) Saved(w *Write) {
	if w.Snapshot != nil {
		l.last = w.Snapshot.GetMetadata().GetIndex()
		l.recent = nil
		l.recentSize = 0
	}
	if len(w.Entries) == 0 {
		return
	}
	for len(l.recent) > 0 && l.recent[len(l.recent)-1].GetIndex() >= w.Entries[0].GetIndex() {
		l.recentSize -= sizeInMemory(l.recent[len(l.recent)-1])
		l.recent = l.recent[:len(l.recent)-1]
	}
	for _, e := range w.Entries {
		l.recent = append(l.recent, e)
		l.recentSize += sizeInMemory(e)
		l.last = e.GetIndex()
	}
	applied := l.index.appliedIndex()
	for l.recentSize > recentBytes && l.recent[0].GetIndex() <= applied {
		l.recentSize -= sizeInMemory(l.recent[0])
		l.recent[0] = nil
		l.recent = l.recent[1:]
	}
}

func sizeInMemory(e *raftpb.Entry) int { return len(e.Data) + 512 }

// Apply takes the next committed entry, which has been saved.
func (l *Log) Apply(term uint64, e *entry.Entry) { l.index.apply(term, e) }

// Applied returns the heads after the last entry that was applied. They have no slots while the log is empty.
func (l *Log) Applied() *entry.Heads { return l.index.appliedHeads() }

// Region returns what must not be changed.
func (l *Log) Region() *stored.LogRegion { return l.index.currentRegion() }

// ApplyConf is Apply for an entry that has led to a membership. No segment may end between the two changes.
func (l *Log) ApplyConf(term uint64, conf *raftpb.ConfState) {
	x := l.index
	x.mu.Lock()
	defer x.mu.Unlock()
	x.applied.Term = term
	x.applied.Apply(new(entry.Entry))
	x.region = proto.CloneOf(x.region)
	x.region.ConfState = stored.Marshal(conf)
	x.region.ConfIndex = x.applied.Index
}

// InitialState implements raft.Storage. The commit index is stored only with other changes, so it may lag.
func (l *Log) InitialState() (*raftpb.HardState, *raftpb.ConfState, error) {
	conf := new(raftpb.ConfState)
	err := l.db.unmarshal(l.Region().ConfState, conf)
	commit := max(l.progress.Commit, l.index.appliedIndex())
	return &raftpb.HardState{Term: new(l.progress.Term), Vote: new(l.progress.Vote), Commit: &commit}, conf, err
}

// FirstIndex implements raft.Storage.
func (l *Log) FirstIndex() (uint64, error) { return l.index.currentBase().Index + 1, nil }

// LastIndex implements raft.Storage.
func (l *Log) LastIndex() (uint64, error) { return l.last, nil }

// Term implements raft.Storage.
func (l *Log) Term(index uint64) (uint64, error) {
	if index > l.last {
		return 0, raft.ErrUnavailable
	}
	entries, err := l.Entries(index, index+1, 0)
	if err == nil {
		return entries[0].GetTerm(), nil
	}
	if base := l.index.currentBase(); index == base.Index {
		return base.Term, nil
	}
	return 0, err
}

// Entries implements raft.Storage.
func (l *Log) Entries(from, before, maxBytes uint64) ([]*raftpb.Entry, error) {
	if from <= l.index.currentBase().Index {
		return nil, raft.ErrCompacted
	}
	firstRecent := l.last + 1 - uint64(len(l.recent))
	var entries []*raftpb.Entry
	var size uint64
	fits := func(e *raftpb.Entry) bool {
		size += uint64(len(e.Data))
		if len(entries) > 0 && size > maxBytes {
			return false
		}
		entries = append(entries, e)
		return true
	}
	if from < firstRecent {
		complete, err := l.readEntries(from, min(before, firstRecent), fits)
		if err != nil || !complete || before <= firstRecent {
			return entries, err
		}
		from = firstRecent
	}
	for _, e := range l.recent[from-firstRecent : before-firstRecent] {
		if !fits(e) {
			break
		}
	}
	return entries, nil
}

// readEntries reports whether take took them all.
func (l *Log) readEntries(from, before uint64, take func(*raftpb.Entry) bool) (complete bool, _ error) {
	next := from
	refused := false
	err := l.db.iterate(indexKey(entryPrefix, from), indexKey(entryPrefix, before), func(keys *pebble.Iterator) error {
		for keys.First(); keys.Valid() && numberIn(keys.Key()) == next && !refused; keys.Next() {
			refused = !take(entryAt(keys))
			next++
		}
		return nil
	})
	switch {
	case err != nil:
		panic(err)
	case refused || next == before:
		return !refused, nil
	case from <= l.index.currentBase().Index:
		return false, raft.ErrCompacted
	}
	panic(l.db.damaged("entry %d is missing", next))
}

// Snapshot implements raft.Storage. It stands for the log's base, so Raft goes on to send all that the log retains,
// and the receiver gets the whole audit trail.
//
// Raft takes a snapshot only if the receiver is a member in it, so it has the present membership and not that at the
// base. That is safe, because the membership is committed: each of its majorities includes a node that has the
// entry which made it, so no node can be elected in it without that entry.
func (l *Log) Snapshot() (*raftpb.Snapshot, error) {
	base := l.index.currentBase()
	region := l.Region()
	conf := new(raftpb.ConfState)
	if err := l.db.unmarshal(region.ConfState, conf); err != nil {
		panic(err)
	}
	return &raftpb.Snapshot{
		Data:     stored.Marshal(&stored.LogBase{Heads: base.Stored(), Region: region}),
		Metadata: &raftpb.SnapshotMetadata{Index: new(base.Index), Term: new(base.Term), ConfState: conf},
	}, nil
}

// MakeSoleVoter gives the log a new Raft id, which is then its only member. The log must not be in use by Raft, and
// must be opened again. Unless regionID is 0, the log also becomes that of another region.
func (l *Log) MakeSoleVoter(node, regionID uint64) error {
	l.db.writing.Lock()
	defer l.db.writing.Unlock()
	region := proto.CloneOf(l.Region())
	region.Id = cmp.Or(regionID, region.Id)
	region.ConfState = stored.Marshal(&raftpb.ConfState{Voters: []uint64{node}})
	region.ConfIndex = l.last
	l.progress.Node = node
	l.progress.Vote = 0
	return l.commit(func(b batch) { b.setMessage(regionKey, region) })
}

// ApplyRest applies every entry that can still be read, committed or not. It is for salvage.
func (l *Log) ApplyRest() {
	next := l.index.appliedIndex() + 1
	// An error is where the salvage ends.
	_ = l.db.iterate(indexKey(entryPrefix, next), []byte{entryPrefix + 1}, func(keys *pebble.Iterator) error {
		for keys.First(); keys.Valid() && numberIn(keys.Key()) == next; keys.Next() {
			read := entryAt(keys)
			e, err := entry.Decode(DataOf(read))
			if err != nil {
				return err
			}
			l.Apply(read.GetTerm(), &e)
			next++
		}
		return nil
	})
}

// DataOf returns what entry.Decode takes, which is nil for an entry of Raft's own.
func DataOf(e *raftpb.Entry) []byte {
	if e.GetType() != raftpb.EntryNormal {
		return nil
	}
	return e.Data
}
