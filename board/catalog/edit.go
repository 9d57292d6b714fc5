package catalog

import (
	"cmp"
	"encoding/binary"
	"math/rand/v2"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/calendar"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
)

// fullEditBytes leaves room under the journal's limit of 1 MiB for the change that crosses it.
const fullEditBytes = 450 << 10

// The verbs name requests in the audit trail. What the servers do by themselves has none.
const (
	verbDefine    = "define"
	verbDelete    = "delete"
	verbClose     = "close"
	verbReplace   = "replace"
	verbReopen    = "reopen"
	verbRename    = "rename"
	verbTemplate  = "template"
	verbUndelete  = "undelete"
	verbPurge     = "purge"
	verbRestore   = "restore"
	verbFinalize  = "finalize"
	verbRecompute = "recompute"
	// The audit trail leaves these changes of definitions out.
	verbUnlisted = "unlisted"
)

// Edit works out one batch of changes on a copy of a catalog.
type Edit struct {
	// Catalog is the copy, with the changes so far.
	Catalog *Catalog
	// Batch is what must be journaled before the copy is published.
	Batch stored.CatalogBatch
	// Outdated are the definitions that the edit has replaced or deleted.
	Outdated []*board.Definition
	// Room has no limit unless the caller sets it.
	Room board.Room
	// BoardBytes is the memory of a board's scores. It returns 0 unless the caller sets it.
	BoardBytes func(board.Incarnation) int

	now    int64
	random *rand.Rand
	bytes  int
	// audit describes the request that is being decided.
	audit struct{ keyName, origin, verb string }
}

// Edit starts a batch at a time, in Unix nanoseconds. Keys are drawn from random, which must be fit for that.
func (c *Catalog) Edit(now int64, random *rand.Rand) *Edit {
	return &Edit{
		Catalog:    c.Copy(),
		Room:       board.Unlimited{},
		BoardBytes: func(board.Incarnation) int { return 0 },
		now:        now,
		random:     random,
	}
}

// Full reports that the batch must be journaled before anything more is decided.
func (e *Edit) Full() bool { return e.bytes >= fullEditBytes }

// Decide answers a request that was made with the API key of the given name.
func (e *Edit) Decide(request Request, keyName string) Result {
	c := e.Catalog
	if c.restoreUnderWay != 0 {
		return Result{Err: ErrRestoring}
	}
	e.audit.keyName = keyName
	e.audit.origin = ""
	e.audit.verb = ""
	revisionBefore := c.revision
	boardsBefore := c.Len()
	var result Result
	switch r := request.(type) {
	case Define:
		e.audit.verb = verbDefine
		result.Err = e.define(r)
		result.Definition = c.Get(r.Rules.Kind, r.Rules.Name)
	case Ensure:
		e.audit.verb = verbDefine
		result.Err = e.ensure(r)
		result.Definition = c.Get(board.KindBoard, r.Name)
	case SetTrial:
		e.audit.verb = verbUnlisted
		result.Err = e.setTrial(r)
		result.Definition = c.Get(board.KindBoard, r.Name)
	case Rename:
		e.audit.verb = verbRename
		result.Err = e.rename(r)
		result.Definition = c.Get(board.KindBoard, r.To)
	case DefineTemplate:
		e.audit.verb = verbTemplate
		return e.defineTemplate(r)
	case DeleteTemplate:
		e.audit.verb = verbTemplate
		result.Err = e.deleteTemplate(r.Prefix)
	case TakeSeats:
		result.FirstSeat, result.Err = e.takeSeats(r)
	case Delete:
		e.audit.verb = verbDelete
		result.Err = e.deleteUnlessProtected(r)
	case Undelete:
		e.audit.verb = verbUndelete
		result.Definition, result.Err = e.undelete(r)
	case Purge:
		e.audit.verb = verbPurge
		e.purge(r.Board)
	case Stage:
		result.Err = e.stage(r)
	case Publish:
		e.audit.verb = verbRestore
		result.Definition, result.Err = e.publish(r.Board)
	case EndReview:
		e.audit.verb = verbFinalize
		result.Err = e.endReview(r)
		result.Definition = c.Get(board.KindBoard, r.Name)
	case Rule:
		e.audit.origin = r.Origin
		result.Err = e.rule(r)
	case Amend:
		e.amend(r.Amendment)
	case Recompute:
		e.audit.verb = verbRecompute
		result.Err = e.recompute(r.Name)
		result.Definition = c.Get(board.KindBoard, r.Name)
	case EndRecomputation:
		e.audit.verb = verbUnlisted
		result.Err = e.endRecomputation(r)
	case Replace:
		e.audit.verb = verbReplace
		result.Err = e.replace(r)
		result.Definition = c.Get(board.KindBoard, r.Name)
	case Adopt:
		e.audit.verb = verbDefine
		e.audit.origin = r.Origin
		result.Err = e.adopt(r.Board)
	case AdoptTombstone:
		e.audit.verb = verbDelete
		e.audit.origin = r.Origin
		e.addTombstone(r.Tombstone)
	case ClosePeriod:
		e.audit.verb = verbClose
		result.Err = e.closePeriod(r)
		result.Definition = c.Get(board.KindBoard, r.Name)
	case ReopenPeriods:
		e.audit.verb = verbReopen
		result.Err = e.reopenPeriods(r.Board)
		result.Definition = c.ByIncarnation(r.Board)
	case UpdatePeriods:
		e.updatePeriods(r)
	case SaveReport:
		e.record(reportChange(r.Report))
	default:
		result.Err = problem.New(problem.Unavailable,
			"the catalog's owner runs an older release, and does not know this request")
	}
	result.Created = result.Definition != nil && result.Definition.Created > revisionBefore && c.Len() > boardsBefore
	return result
}

// record adds a change to the batch, and applies it to the copy.
func (e *Edit) record(change *stored.CatalogChange) {
	change.Revision = e.Catalog.revision + 1
	change.Time = e.now
	change.KeyName = e.audit.keyName
	change.Origin = e.audit.origin
	change.Verb = e.audit.verb
	e.Batch.Changes = append(e.Batch.Changes, change)
	e.bytes += proto.Size(change) + 4
	if old := e.Catalog.apply(change); old != nil {
		e.Outdated = append(e.Outdated, old)
	}
}

func (e *Edit) randomKey() []byte {
	key := make([]byte, 0, board.HashBytes)
	for len(key) < board.HashBytes {
		key = binary.LittleEndian.AppendUint64(key, e.random.Uint64())
	}
	return key
}

// randomID is odd, and so never 0.
func (e *Edit) randomID() uint64 { return e.random.Uint64() | 1 }

func (e *Edit) define(r Define) error {
	old := e.Catalog.Get(r.Rules.Kind, r.Rules.Name)
	if err := r.CheckPreconditions(old); err != nil {
		return err
	}
	var passed board.Trial
	if r.PassedTrial != 0 {
		if old == nil || old.Version != r.PassedTrial || old.Trial == nil {
			return problem.New(problem.BoardConflict,
				"board %q was written to or changed while its rules were being changed", r.Rules.Name)
		}
		passed = *old.Trial
	}
	def, err := e.Catalog.Redefine(r.Rules, passed, e.now)
	if err != nil || def == old {
		return err
	}
	if err := e.takeRoom(old, def); err != nil {
		return err
	}
	if old != nil && def.Incarnation == 0 { // An empty board starts afresh under rules that it could not take.
		e.delete(old, false)
	}
	if def.Global != board.MergeNone {
		if def.Sharing == nil {
			def.Sharing = &board.Sharing{GlobalIDs: []uint64{e.randomID()}, Key: e.randomKey()}
		}
		def.Sharing.Changed = max(e.now, def.Sharing.Changed+1)
	}
	return e.put(def)
}

// put makes def the next version of its board, or a new board if it has no incarnation. It changes def.
func (e *Edit) put(def *board.Definition) error {
	revision := e.Catalog.revision + 1
	if def.Incarnation == 0 {
		if err := e.Catalog.checkBoardCount(); err != nil {
			return err
		}
		def.Incarnation = e.randomID()
		def.Created = revision
		def.Key = e.randomKey()
	}
	def.Version++
	if def.Sharing != nil {
		def.Revision = revision
		def.Sharing.Since = cmp.Or(def.Sharing.Since, revision)
	}
	if def.Snapshots != nil {
		def.Revision = revision
	}
	if def.Periods != nil {
		def.Revision = revision
		def.Seasons = cmp.Or(def.Seasons, new(board.Seasons))
		def.Seasons.Began = cmp.Or(def.Seasons.Began, e.now)
	}
	e.record(definitionChange(def))
	return nil
}

func (e *Edit) ensure(r Ensure) error {
	if e.Catalog.Get(board.KindBoard, r.Name) != nil {
		return nil
	}
	rules, refusal := e.Catalog.RulesForNewBoard(r)
	if refusal != nil {
		return refusal
	}
	return e.define(Define{Rules: rules})
}

func (e *Edit) setTrial(r SetTrial) error {
	old, err := e.Catalog.Find(board.KindBoard, r.Name)
	if err != nil || old.Trial == nil && r.Trial == nil {
		return err
	}
	def := old.Clone()
	def.Trial = r.Trial
	return e.put(def)
}

// rename leaves the old name as that of a deleted board. Otherwise a retry of an event that was sent to the old name
// would create a board, and count on both.
func (e *Edit) rename(r Rename) error {
	old, err := e.Catalog.Find(board.KindBoard, r.Name)
	switch {
	case err != nil || r.To == r.Name:
		return err
	case e.Catalog.Get(board.KindBoard, r.To) != nil:
		return problem.New(problem.BoardConflict, "there is a board %q already", r.To)
	case old.Sharing != nil:
		return problem.New(problem.BoardConflict,
			"board %q is global, and the other regions know it by its name, which cannot change", r.Name)
	}
	def := old.Clone()
	def.Name = r.To
	if err := e.put(def); err != nil {
		return err
	}
	e.record(&stored.CatalogChange{Change: &stored.CatalogChange_Deleted{Deleted: r.Name}, RenamedTo: r.To})
	return nil
}

// replace happens at one point, here in the catalog. Each shard moves the staged table over when it journals
// the new definition, and until then a reader with that definition reads the staged table.
func (e *Edit) replace(r Replace) error {
	old, err := e.Catalog.Find(board.KindBoard, r.Name)
	if err != nil {
		return err
	}
	staged, err := e.Catalog.Find(board.KindBoard, r.With)
	if err != nil {
		return err
	}
	if err := checkReplacement(old, staged); err != nil {
		return err
	}
	def := old.Clone()
	def.Replacement = &board.Replacement{Version: def.Version + 1, Staged: staged.Incarnation}
	if def.Periods != nil {
		periods := calendar.Of(def)
		current := periods.Current(e.now)
		if periods.GraceEnd(current) < e.now+int64(time.Second) {
			return problem.New(problem.PeriodFinal, "period %s is about to become final", periods.ID(current))
		}
		def.Replacement.Period = current
	}
	if err := e.put(def); err != nil {
		return err
	}
	e.delete(staged, false)
	return nil
}
