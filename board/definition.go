package board

import (
	"slices"

	"github.com/rungdb/rung/internal/problem"
)

// Limits and defaults of a definition.
const (
	DefaultDecimals = 3
	// MaxFactors is the most actions of a board, and also the most boosts.
	MaxFactors = 200
	// MaxSteps and MaxBuckets bound a window.
	MaxSteps   = 16
	MaxBuckets = 100_000
	// WeightDecimals is the precision of a step's weight, and of a boost.
	WeightDecimals = 6
	// UnitWeight is a weight of 1.
	UnitWeight = 1_000_000
)

// Incarnation identifies a board from its creation to its deletion. It is random and never 0, so a board
// that is created again under the same name inherits nothing.
type Incarnation = uint64

// Kind tells boards from counters. A board and a counter may have the same name.
type Kind uint8

// The kinds of definitions.
const (
	KindBoard Kind = iota
	KindCounter
)

// Definition is one version of the rules of a board or a counter. It is never changed once it is in a
// catalog. To change one, change a Clone.
type Definition struct {
	Kind Kind
	Name string

	// Ascending ranks the lowest score first. Like Decimals and Duration, it is that of the first column.
	Ascending bool
	// EarliestFirst gives a tie to the member who reached the score first.
	EarliestFirst bool
	Decimals      int
	Duration      bool
	// Columns is empty unless the board has several.
	Columns []Column
	// Rounds has excess digits rounded instead of refused.
	Rounds bool
	// Min, Max and MaxDelta are the guard. Each is nil if it is not set.
	Min, Max, MaxDelta *int64
	Global             Merge
	// Periods is nil for a board that never resets.
	Periods *Reset
	// Window is nil for a board whose points never age.
	Window *Window
	// Actions and Boosts are sorted by name.
	Actions, Boosts        []Factor
	EventsPerUserPerSecond uint32
	// Counter is set exactly if Kind is KindCounter.
	Counter *Counter
	Public  bool
	// MaxAge is how many seconds a cache may keep a page. It is nil for the default.
	MaxAge *uint32
	Entity Entity
	// Segments has the names of the segments, by their numbers.
	Segments []string
	League   *League
	// Attempts is how many events a member may have taken in a period, or 0 for any number.
	Attempts  uint32
	Bands     []Band
	Snapshots *Snapshots
	// Protected refuses the deletion of the board, and the replacement of its scores.
	Protected bool

	// The catalog sets the remaining fields.

	Incarnation Incarnation
	// Version is 1 at creation, and one more with each change.
	Version uint32
	// Created is the catalog revision that created this incarnation.
	Created uint64
	// Revision is the catalog revision of the last change. Only a global board, or one with periods or snapshots,
	// has it.
	Revision uint64
	// Key is the secret for hashes of members and users. The oldest boards have none.
	Key []byte
	// Sharing is set on a global board.
	Sharing *Sharing
	// Seasons is set on a board with periods.
	Seasons *Seasons
	// Replacement is the last replacement of the board's scores, or nil.
	Replacement *Replacement
	// Conversions are in the order of their versions.
	Conversions []Conversion
	Trial       *Trial
	// DeletedAt is 0 unless the board has been deleted, and is kept so that it can be brought back.
	DeletedAt int64
	// FromBackup says that the board's first scores came from a backup, without their events. While it is Partial,
	// it is still being filled, and counts as deleted.
	FromBackup, Partial bool
	// Recomputations has the last two, oldest first. They are never changed.
	Recomputations []Recomputation
	// NewerFields holds the encoded fields that only a later release knows, so that they are passed on.
	NewerFields []byte
}

// Default returns the definition that a first write gives a board.
func Default(name string) *Definition { return &Definition{Name: name, Decimals: DefaultDecimals} }

// Clone returns a copy that shares nothing with the definition.
func (d *Definition) Clone() *Definition {
	c := *d
	c.Min = clonePointer(d.Min)
	c.Max = clonePointer(d.Max)
	c.MaxDelta = clonePointer(d.MaxDelta)
	c.Periods = clonePointer(d.Periods)
	c.Actions = slices.Clone(d.Actions)
	c.Boosts = slices.Clone(d.Boosts)
	c.Counter = clonePointer(d.Counter)
	c.MaxAge = clonePointer(d.MaxAge)
	c.Key = slices.Clone(d.Key)
	c.Replacement = clonePointer(d.Replacement)
	c.Columns = slices.Clone(d.Columns)
	c.Segments = slices.Clone(d.Segments)
	c.Bands = slices.Clone(d.Bands)
	c.Snapshots = clonePointer(d.Snapshots)
	c.Conversions = slices.Clone(d.Conversions)
	c.Trial = clonePointer(d.Trial)
	c.Recomputations = slices.Clone(d.Recomputations)
	c.NewerFields = slices.Clone(d.NewerFields)
	if d.Window != nil {
		c.Window = &Window{Bucket: d.Window.Bucket, Steps: slices.Clone(d.Window.Steps)}
	}
	if d.League != nil {
		c.League = clonePointer(d.League)
		c.League.Tiers = slices.Clone(d.League.Tiers)
	}
	if d.Sharing != nil {
		c.Sharing = clonePointer(d.Sharing)
		c.Sharing.GlobalIDs = slices.Clone(d.Sharing.GlobalIDs)
		c.Sharing.FormerIDs = slices.Clone(d.Sharing.FormerIDs)
		c.Sharing.Key = slices.Clone(d.Sharing.Key)
	}
	if d.Seasons != nil {
		c.Seasons = clonePointer(d.Seasons)
		c.Seasons.Cuts = slices.Clone(d.Seasons.Cuts)
		c.Seasons.Waivers = slices.Clone(d.Seasons.Waivers)
	}
	return &c
}

// Deleted returns the refusal of a write to a board that has been deleted, or nil. The definition may be nil.
func (d *Definition) Deleted() *problem.Error {
	if d == nil || d.DeletedAt == 0 {
		return nil
	}
	return problem.New(problem.BoardNotFound, "board %q was deleted", d.Name)
}

func clonePointer[T any](p *T) *T {
	if p == nil {
		return nil
	}
	return new(*p)
}

// Window makes points lose weight as they age.
type Window struct {
	// Bucket is the length of time whose points age together.
	Bucket int64
	Steps  []Step
}

// Step is the weight of points up to some age.
type Step struct {
	// UpTo is 0 on a last step that never ends.
	UpTo int64
	// Weight is in millionths.
	Weight int64
}

// Factor is an action's weight, in the board's units, or a boost, in millionths.
type Factor struct {
	Name  string
	Value int64
	// Once makes an action count only once for each user and member.
	Once bool
}

// Counter is the rules of a counter of distinct users.
type Counter struct {
	// Online counts the users who were seen within Span, to the nanosecond.
	Online bool
	// Exact keeps a set of users instead of a HyperLogLog.
	Exact bool
	// Span is the window or the time to live, or 0 if users never leave.
	Span int64
}

// Replacement gives a board, in one period, the scores of a staged board, which is deleted for it.
type Replacement struct {
	// Version is the version of the definition that brought the replacement.
	Version uint32
	Staged  Incarnation
	Period  int64
}

// ReplacementVersion is the version that last replaced the board's scores, or 0.
func (d *Definition) ReplacementVersion() uint32 {
	if d.Replacement == nil {
		return 0
	}
	return d.Replacement.Version
}
