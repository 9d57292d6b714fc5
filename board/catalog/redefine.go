package catalog

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"
	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/calendar"
	"github.com/rungdb/rung/internal/fixed"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
)

// Redefine returns the definition that a board or a counter would have under some rules, or why it cannot have them.
// It returns the present definition if the rules change nothing, and one without an incarnation if an empty board
// starts afresh. passed is what the board's scores are known to meet. now is in Unix nanoseconds.
func (c *Catalog) Redefine(rules *board.Definition, passed board.Trial, now int64) (*board.Definition, error) {
	old := c.Get(rules.Kind, rules.Name)
	if old == nil {
		return newVersion(nil, rules, now), c.checkBoardCount()
	}
	def := newVersion(old, rules, now)
	field := changedFixedField(old, def)
	if field != "" && def.Kind == board.KindCounter {
		return nil, problem.New(problem.BoardConflict, "counter %q cannot change %s; delete it first", def.Name, field)
	}
	err := changeEntity(old, def, now)
	if (field != "" || err != nil) && passed.Empty && !c.periods.hasStandings(old.Incarnation) {
		return newVersion(nil, rules, now), nil
	}
	if field != "" {
		err = cmp.Or(convert(old, def, passed, now), err)
	}
	if err != nil {
		return nil, err
	}
	if equal(withoutIgnoredFields(old), withoutIgnoredFields(def)) {
		return old, nil
	}
	return def, nil
}

// newVersion is withRules for rules that a caller has given.
func newVersion(old, rules *board.Definition, now int64) *board.Definition {
	def := withRules(old, rules)
	if def.Snapshots == nil {
		return def
	}
	def.Snapshots.Since = now
	if old != nil && old.Snapshots != nil && old.Snapshots.Every == def.Snapshots.Every {
		def.Snapshots.Since = old.Snapshots.Since
	}
	return def
}

// convert adds to next, the new version of old, the conversion that gives the old scores their new form. Only a
// plain board has one: for more decimals, for a reset, or for both.
func convert(old, next *board.Definition, passed board.Trial, now int64) error {
	conversion := board.Conversion{Version: old.Version + 1}
	converted := old.Clone()
	isPlain := old.Periods == nil && old.Window == nil && old.Sharing == nil
	if isPlain && next.Decimals > old.Decimals && len(old.Columns) == 0 {
		conversion.AddedDecimals = next.Decimals - old.Decimals
		converted.Decimals = next.Decimals
	}
	if isPlain && next.Periods != nil && next.Global == board.MergeNone {
		converted.Periods = next.Periods
		conversion.Period = calendar.Of(next).Current(now)
	}
	if field := changedFixedField(converted, next); field != "" {
		return problem.New(problem.BoardConflict,
			"changing %s would reinterpret the scores of board %q; repeat its value, or delete the board first",
			field, next.Name)
	}
	if conversion.AddedDecimals > passed.AddedDecimals {
		return problem.New(problem.BoardConflict,
			"with %d decimals the range is %s, and board %q has a score outside it", next.Decimals,
			fixed.Range(next.Decimals), next.Name)
	}
	if conversion.Period != 0 && calendar.Of(next).End(conversion.Period) <= now {
		return problem.New(problem.BoardConflict, "the tournament has ended, so no period is open to take the scores")
	}
	next.Conversions = append(next.Conversions, conversion)
	return nil
}

// Tag is a board's ETag, with its quotes. It changes with the board's rules, and if the board is created again.
func Tag(def *board.Definition) string {
	rules := stored.EncodeDefinition(withRules(nil, def))
	return `"` + strconv.FormatUint(xxh3.HashSeed(rules, def.Incarnation), 36) + `"`
}

// CheckPreconditions takes the present definition, which may be nil.
func (r Define) CheckPreconditions(old *board.Definition) error {
	matches := func(tags string) bool { return old != nil && (tags == "*" || strings.Contains(tags, Tag(old))) }
	switch {
	case r.IfMatch != "" && old == nil:
		return problem.New(problem.PreconditionFailed, "%q does not exist, which If-Match needs", r.Rules.Name)
	case r.IfMatch != "" && !matches(r.IfMatch):
		return problem.New(problem.PreconditionFailed,
			"%q has changed since it had the ETag in If-Match; read it again", r.Rules.Name)
	case r.IfNoneMatch != "" && matches(r.IfNoneMatch):
		return problem.New(problem.PreconditionFailed, "%q exists, which If-None-Match rules out", r.Rules.Name)
	}
	return nil
}

func (c *Catalog) checkBoardCount() error {
	if c.Len() >= MaxBoards {
		return problem.New(problem.LimitReached, "the region has its limit of %d boards; delete some", MaxBoards)
	}
	return nil
}

// withRules returns the definition that old, which may be nil, would have under other rules.
func withRules(old, rules *board.Definition) *board.Definition {
	if old == nil {
		old = new(board.Definition)
	}
	def := *rules
	def.Incarnation = old.Incarnation
	def.Version = old.Version
	def.Created = old.Created
	def.Revision = old.Revision
	def.Key = old.Key
	def.Sharing = old.Sharing
	def.Seasons = old.Seasons
	def.Replacement = old.Replacement
	def.Conversions = old.Conversions
	def.FromBackup = old.FromBackup
	def.Partial = false
	def.DeletedAt = 0
	def.Recomputations = old.Recomputations
	def.Trial = nil
	return def.Clone()
}

// equal reports that two definitions would be stored alike. Either may be nil.
func equal(a, b *board.Definition) bool {
	return proto.Equal(stored.DefinitionOf(a), stored.DefinitionOf(b))
}

// withoutIgnoredFields returns a definition as the API shows it and takes it. A stored one may also have
// fields that have no effect, and these must not make two definitions differ.
func withoutIgnoredFields(def *board.Definition) *board.Definition {
	def = def.Clone()
	if def.Periods != nil {
		def.Periods.Timezone = calendar.ZoneName(def.Periods)
	}
	if len(def.Actions) == 0 {
		def.Boosts = nil
	}
	return def
}

// changedFixedField names a field whose change would give stored scores another meaning. It returns "" if
// none of those differs.
func changedFixedField(old, next *board.Definition) string {
	// More segments may follow the old ones, but regions could then give one number to different names.
	keptSegments := next.Segments
	if old.Sharing == nil {
		keptSegments = next.Segments[:min(len(old.Segments), len(next.Segments))]
	}
	switch {
	case !slices.EqualFunc(old.Columns, next.Columns, sameOrderAndDecimals):
		return "columns"
	case !slices.Equal(old.Segments, keptSegments):
		return "segments"
	case !sameLeague(old.League, next.League):
		return "league"
	case old.Ascending != next.Ascending:
		return "order"
	case old.EarliestFirst != next.EarliestFirst:
		return "ties"
	case old.Decimals != next.Decimals:
		return "decimals"
	case !samePeriods(old, next):
		return "reset"
	case !sameWindow(old.Window, next.Window):
		return "window"
	case !sameValue(old.Counter, next.Counter):
		return "its kind or span"
	case old.Global != next.Global && old.Global != board.MergeNone:
		return "global"
	}
	return ""
}

func sameOrderAndDecimals(a, b board.Column) bool {
	return a.Ascending == b.Ascending && a.Decimals == b.Decimals
}

func sameLeague(a, b *board.League) bool {
	if a == nil || b == nil {
		return a == b
	}
	return slices.Equal(a.Tiers, b.Tiers) && a.Size == b.Size && a.Promote == b.Promote && a.Demote == b.Demote
}

func samePeriods(a, b *board.Definition) bool {
	// Regions compare their boards often, and the first test spares them the copies.
	return sameValue(a.Periods, b.Periods) || sameValue(fixedPartOfReset(a), fixedPartOfReset(b))
}

// fixedPartOfReset leaves the review out, which does not move any score to another period.
func fixedPartOfReset(def *board.Definition) *board.Reset {
	reset := withoutIgnoredFields(def).Periods
	if reset != nil {
		reset.Review = 0
	}
	return reset
}

func sameWindow(a, b *board.Window) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.Bucket == b.Bucket && slices.Equal(a.Steps, b.Steps)
}

func sameValue[T comparable](a, b *T) bool {
	if a == nil || b == nil {
		return a == b
	}
	return *a == *b
}

// changeEntity sets when next, the new version of old, got its entity. A board can only leave the default one.
func changeEntity(old, next *board.Definition, now int64) error {
	if old.Entity.Name == next.Entity.Name {
		next.Entity.Since = old.Entity.Since
		return nil
	}
	if old.Entity.Name != "" {
		return problem.New(problem.BoardConflict,
			"board %q has the entity %s, which cannot change; repeat it, or delete the board first",
			old.Name, old.Entity)
	}
	next.Entity.Since = now
	return nil
}

// checkReplacement refuses a staged board whose scores would mean something else on the target.
func checkReplacement(target, staged *board.Definition) error {
	if err := cmp.Or(checkUnprotected(target), checkUnprotected(staged)); err != nil {
		return err
	}
	if target.Window != nil {
		return problem.New(problem.BoardConflict,
			"board %q has a window, and its scores cannot be replaced", target.Name)
	}
	if target.League != nil {
		return problem.New(problem.BoardConflict,
			"board %q has a league, and its scores cannot be replaced", target.Name)
	}
	plain := &board.Definition{
		Ascending: target.Ascending, EarliestFirst: target.EarliestFirst, Decimals: target.Decimals,
		Columns: target.Columns, Segments: target.Segments,
	}
	if staged == target || staged.Sharing != nil || staged.Replacement != nil || len(staged.Conversions) > 0 ||
		changedFixedField(plain, staged) != "" || len(staged.Segments) > len(target.Segments) {
		return problem.New(problem.BoardConflict, "%q must be another board with the order, ties, decimals, "+
			"columns and segments of %q, with no global, reset or window, and not itself replaced or converted",
			staged.Name, target.Name)
	}
	if staged.Entity.Name != target.Entity.Name {
		return problem.New(problem.BoardConflict, "%q has the entity %s, and %q has %s; they must be the same",
			staged.Name, staged.Entity, target.Name, target.Entity)
	}
	return nil
}
