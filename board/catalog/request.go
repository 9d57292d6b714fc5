package catalog

import (
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/stored"
)

// Request is a change that the catalog's owner is asked to make. It is one of the struct types in this file.
type Request interface{ isRequest() }

// Result is the answer to a Request.
type Result struct {
	// Definition is that of the board or counter that the request named, as it is afterwards, or nil.
	Definition *board.Definition
	// Created says that the request created it.
	Created bool
	// Err is the refusal, or nil.
	Err error
	// FirstSeat is the first of the seats that TakeSeats has taken.
	FirstSeat int
}

// Define creates a board or a counter, or changes its rules.
type Define struct {
	Rules *board.Definition
	// IfMatch and IfNoneMatch are as the HTTP headers of those names, or empty.
	IfMatch, IfNoneMatch string
	// PassedTrial is the version of the board whose trial the shards have passed, or 0.
	PassedTrial uint32
}

// SetTrial begins a trial of a board or, if Trial is nil, ends one.
type SetTrial struct {
	Name  string
	Trial *board.Trial
}

// Ensure creates a board as a first write does, unless it exists or was deleted. It gets the rules of its template or,
// unless OnlyByTemplate is set, the default ones.
type Ensure struct {
	Name           string
	OnlyByTemplate bool
}

// Rename gives a board another name.
type Rename struct{ Name, To string }

// DefineTemplate creates or changes a template. The name of its rules is its prefix.
type DefineTemplate struct {
	Rules *board.Definition
	// IfMatch and IfNoneMatch are as in Define.
	IfMatch, IfNoneMatch string
}

// DeleteTemplate deletes a template. The boards that were made from it stay.
type DeleteTemplate struct{ Prefix string }

// TakeSeats takes the next seats of one tier of a league. No seat is given out twice.
type TakeSeats struct {
	Board       board.Incarnation
	Period      int64
	Tier, Count int
}

// Delete deletes a board or a counter.
type Delete struct {
	Kind board.Kind
	Name string
	// Keep puts a board in the trash. Otherwise it is freed at once.
	Keep bool
}

// Undelete brings back the board of a name that was deleted last. Unless As is empty, that is its new name.
type Undelete struct{ Name, As string }

// Purge frees a board that is in the trash.
type Purge struct{ Board board.Incarnation }

// Stage puts a board of a backup in the trash, to be filled there. Changes are what is known of its periods.
type Stage struct {
	Board   *board.Definition
	Changes []*stored.CatalogChange
}

// Publish takes a staged board out of the trash.
type Publish struct{ Board board.Incarnation }

// EndReview lets a period, and those before it, become final without waiting for the end of their review.
type EndReview struct {
	Name   string
	Period int64
}

// Rule records a ruling. Unless Origin is empty, it is that region's, and has its stamp.
type Rule struct {
	Ruling board.Ruling
	Origin string
}

// Amend moves the amendment of a final period forward.
type Amend struct{ Amendment *board.Amendment }

// Recompute begins a recomputation with a board's present weights.
type Recompute struct{ Name string }

// EndRecomputation records that a recomputation has ended. Fault is empty if it succeeded.
type EndRecomputation struct {
	Board   board.Incarnation
	Version uint32
	Fault   string
}

// Replace gives the board Name the scores of the staged board With, and deletes that.
type Replace struct{ Name, With string }

// Adopt merges a global board of the region Origin into this catalog.
type Adopt struct {
	Board  *board.Definition
	Origin string
}

// AdoptTombstone takes over the deletion of a global board from the region Origin.
type AdoptTombstone struct {
	Tombstone board.Tombstone
	Origin    string
}

// ClosePeriod ends a period by hand, unless it has ended.
type ClosePeriod struct {
	Name   string
	Period int64
	// Without names regions that the period's global standings are not to wait for.
	Without []string
}

// UpdatePeriods moves the status of a board's periods forward, and records periods that have become final.
type UpdatePeriods struct {
	Status board.PeriodStatus
	Finals []*board.FinalPeriod
}

// ReopenPeriods brings a board whose periods are ahead of the clock back to the present.
type ReopenPeriods struct{ Board board.Incarnation }

// SaveReport records the outcome of a verification.
type SaveReport struct{ Report *board.VerifyReport }

func (Define) isRequest()           {}
func (Ensure) isRequest()           {}
func (Delete) isRequest()           {}
func (Replace) isRequest()          {}
func (Adopt) isRequest()            {}
func (AdoptTombstone) isRequest()   {}
func (ClosePeriod) isRequest()      {}
func (UpdatePeriods) isRequest()    {}
func (ReopenPeriods) isRequest()    {}
func (SaveReport) isRequest()       {}
func (SetTrial) isRequest()         {}
func (Rename) isRequest()           {}
func (DefineTemplate) isRequest()   {}
func (DeleteTemplate) isRequest()   {}
func (TakeSeats) isRequest()        {}
func (Undelete) isRequest()         {}
func (Purge) isRequest()            {}
func (Stage) isRequest()            {}
func (Publish) isRequest()          {}
func (EndReview) isRequest()        {}
func (Rule) isRequest()             {}
func (Amend) isRequest()            {}
func (Recompute) isRequest()        {}
func (EndRecomputation) isRequest() {}
