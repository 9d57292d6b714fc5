package shard

import (
	"slices"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
)

// This file has both ends of restoring one board: taking it out of a backup's shard, and adding it to a running one.

// Extract writes a board's regional tables as sections for Draft.Fill, under another incarnation. It first brings the
// board up to the catalog's definition, so it changes the state.
func (s *State) Extract(def *board.Definition, as board.Incarnation, write func(section []byte) error) error {
	if s.Boards.Outdated(def) {
		if err := s.Apply(&stored.Batch{Definitions: [][]byte{stored.EncodeDefinition(def)}}, nil); err != nil {
			return err
		}
	}
	b := s.Boards.get(def.Incarnation)
	if b == nil {
		return nil
	}
	snapshot := snapshotBoard(b)
	snapshot.incarnation = as
	snapshot.indexes = slices.DeleteFunc(snapshot.indexes, func(index indexSnapshot) bool {
		return index.key.kind == kindGlobal || index.key.kind == kindRemote || index.key.kind == kindGlobalClaims
	})
	snapshot.erasedSlots = slices.DeleteFunc(snapshot.erasedSlots, (*stored.ErasedSlot).GetGlobal)
	for _, slot := range snapshot.erasedSlots {
		slot.Board = as
	}
	if old := snapshot.progress; old != nil {
		snapshot.progress = &stored.Progress{
			Board: as, Sealed: old.Sealed, Evicted: old.Evicted, Moved: old.Moved, ClaimsClosed: old.ClaimsClosed,
		}
	}
	snapshot.followed = nil
	w := stored.NewSectionWriter(write)
	if err := snapshot.saveTables(w); err != nil {
		return err
	}
	return w.Flush()
}

// Fill adds a section that Extract has written to a board, if it fits in some bytes. That can be repeated.
func (d *Draft) Fill(def *board.Definition, section []byte, room int64) error {
	// A section that cannot be applied must not reach the journal, so it is tried on an empty shard first.
	trial := New()
	if _, err := trial.Boards.define(stored.EncodeDefinition(def)); err != nil {
		return err
	}
	err := stored.EachPart(section, func(part *stored.Part) error {
		of := part.GetEntries().GetBoard() | part.GetErasedSlot().GetBoard() | part.GetProgress().GetBoard()
		if of != def.Incarnation {
			return problem.New(problem.InvalidRequest, "the section has a part that is not of the board")
		}
		if run := part.GetEntries(); run != nil {
			run.Total = 0 // The trial needs no room for the other sections.
		}
		return trial.loadPart(part)
	})
	if err != nil {
		return problem.New(problem.InvalidRequest, "this is not a section of the board: %v", err)
	}
	if trial.Bytes() > room {
		return board.ErrNoRoom
	}
	d.Use(def)
	d.batch.Sections = append(d.batch.Sections, section)
	d.bytes += len(section) + recordBytes
	return nil
}

// Rehide has the open tables of a board that has been filled take up the hides in force.
func (d *Draft) Rehide(incarnation board.Incarnation) {
	d.batch.Rehidden = append(d.batch.Rehidden, incarnation)
	d.bytes += recordBytes
}

// ErasedOn lists the members of a board who are erased, or have been at some time since another.
func (s *State) ErasedOn(incarnation board.Incarnation, since int64) (found []Erasing) {
	b := s.Boards.get(incarnation)
	if b == nil || s.Erasures.all.Len() == 0 {
		return nil
	}
	seen := map[string]bool{}
	for _, t := range b.sortedTables(tableKey.isInDirectory) {
		for item := range t.all().From(0) {
			member := string(item.Member)
			s.Erasures.eachOf(member, func(erasure *stored.Erasure) {
				if erasure.AppliesTo(b.entity()) && (!isLifted(erasure) || erasure.Time >= since) && !seen[member] {
					seen[member] = true
					found = append(found, Erasing{Erasure: erasure, Member: member, OnlyFrom: incarnation})
				}
			})
		}
	}
	return found
}
