package catalog

import (
	"cmp"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/stored"
)

// Replay applies one message of the catalog's journal.
func (c *Catalog) Replay(message []byte) error {
	_, _, err := c.Follow(message)
	return err
}

// Follow is like Replay, and also returns the definitions that were replaced or deleted. If restored is
// true, any definition may have changed.
func (c *Catalog) Follow(message []byte) (outdated []*board.Definition, restored bool, _ error) {
	var batch stored.CatalogBatch
	if err := proto.Unmarshal(message, &batch); err != nil {
		return nil, false, err
	}
	if batch.Restore != nil {
		id := cmp.Or(batch.Restore.UnderWay, c.restoreUnderWay)
		err := batch.Restore.ApplyTo(c, func() { *c = *New() })
		c.restoreUnderWay = batch.Restore.UnderWay
		c.lastRestore = id
		return nil, true, err
	}
	for _, change := range batch.Changes {
		if old := c.apply(change); old != nil {
			outdated = append(outdated, old)
		}
	}
	return outdated, false, nil
}

// apply makes a change, and returns the definition that it replaced or deleted, if any.
func (c *Catalog) apply(change *stored.CatalogChange) *board.Definition {
	c.revision = change.Revision
	switch kind := change.Change.(type) {
	case *stored.CatalogChange_Defined:
		return c.applyDefinition(kind.Defined)
	case *stored.CatalogChange_Deleted:
		return c.applyDeletion(change)
	case *stored.CatalogChange_Tombstone:
		c.globals.addTombstone(change)
	case *stored.CatalogChange_PeriodUpdate:
		c.periods.apply(kind.PeriodUpdate)
	case *stored.CatalogChange_Report:
		c.report = kind.Report.Domain()
	case *stored.CatalogChange_Template:
		c.setTemplate(kind.Template.Name, kind.Template.Domain())
	case *stored.CatalogChange_DeletedTemplate:
		c.setTemplate(kind.DeletedTemplate, nil)
	case *stored.CatalogChange_Seats:
		c.periods.setSeats(kind.Seats)
	case *stored.CatalogChange_Ruling:
		c.rulings.set(change)
	case *stored.CatalogChange_Amendment:
		c.rulings.setAmendment(kind.Amendment.Domain())
	case *stored.CatalogChange_Purged:
		old := c.ByIncarnation(kind.Purged.Incarnation)
		c.free(old)
		return old
	}
	return nil
}

func (c *Catalog) applyDefinition(defined *stored.Definition) *board.Definition {
	old := c.ByIncarnation(defined.Incarnation)
	if old == nil && defined.DeletedAt == 0 {
		old, _ = c.byName.Get(defined.Name)
	}
	c.remove(old)
	def := defined.Domain()
	c.byIncarnation.Set(def.Incarnation, def)
	c.definitionBytes += bytesOfDefinition(def)
	if def.Entity.Since != 0 {
		c.givenEntity.Set(def.Incarnation, def)
	}
	c.lastEntityChange = max(c.lastEntityChange, def.Entity.Since)
	if def.Periods != nil || def.Snapshots != nil {
		c.periods.byRevision.Set(def.Revision, def)
	}
	if def.DeletedAt != 0 {
		c.trash.add(def)
		return old
	}
	c.byName.Set(defined.Name, def)
	if def.Sharing != nil {
		c.globals.byRevision.Set(def.Revision, def)
	}
	if def.RunningRecomputation() != nil {
		c.recomputing.Set(def.Incarnation, def)
	}
	if revision, wasDeleted := c.deletedAt.Delete(defined.Name); wasDeleted {
		c.deletions.Delete(revision)
	}
	return old
}

func (c *Catalog) applyDeletion(change *stored.CatalogChange) *board.Definition {
	old, _ := c.byName.Get(change.GetDeleted())
	c.free(old)
	c.deletedAt.Set(change.GetDeleted(), change.Revision)
	c.deletions.Set(change.Revision, change)
	if c.deletions.Len() > MaxDeletedNames {
		_, oldest, _ := c.deletions.PopMin()
		c.deletedAt.Delete(oldest.GetDeleted())
	}
	return old
}

// free keeps only what describes a board's events. The definition may be nil.
func (c *Catalog) free(old *board.Definition) {
	if old == nil {
		return
	}
	c.remove(old)
	c.periods.forget(old.Incarnation)
	c.rulings.forget(old.Incarnation)
	c.deleted.Set(old.Incarnation, &board.Definition{
		Kind: old.Kind, Name: old.Name, Incarnation: old.Incarnation,
		Decimals: old.Decimals, Periods: old.Periods, Entity: old.Entity,
		Columns: old.Columns, Segments: old.Segments, League: old.League, Conversions: old.Conversions,
	})
	if c.deleted.Len() > MaxDeletedNames {
		c.deleted.PopMin()
	}
}

// remove takes a definition out of all indexes. It may be nil.
func (c *Catalog) remove(old *board.Definition) {
	if old == nil {
		return
	}
	if old.DeletedAt != 0 {
		c.trash.remove(old)
	} else {
		c.byName.Delete(stored.NameOf(old.Kind, old.Name))
	}
	c.definitionBytes -= bytesOfDefinition(old)
	c.byIncarnation.Delete(old.Incarnation)
	c.givenEntity.Delete(old.Incarnation)
	c.recomputing.Delete(old.Incarnation)
	c.globals.byRevision.Delete(old.Revision)
	c.periods.byRevision.Delete(old.Revision)
}

func definitionChange(def *board.Definition) *stored.CatalogChange {
	return &stored.CatalogChange{Change: &stored.CatalogChange_Defined{Defined: stored.DefinitionOf(def)}}
}

func periodChange(update *stored.PeriodUpdate) *stored.CatalogChange {
	return &stored.CatalogChange{Change: &stored.CatalogChange_PeriodUpdate{PeriodUpdate: update}}
}

func reportChange(report *board.VerifyReport) *stored.CatalogChange {
	return &stored.CatalogChange{Change: &stored.CatalogChange_Report{Report: stored.VerifyReportOf(report)}}
}

// Save writes the catalog as checkpoint sections. Equal catalogs save equal bytes.
func (c *Catalog) Save(write func(section []byte) error) error {
	w := stored.NewSectionWriter(write)
	add := func(change *stored.CatalogChange) bool {
		return w.Add(&stored.Part{Kind: &stored.Part_Change{Change: change}})
	}
	c.byName.Scan(func(_ string, def *board.Definition) bool { return add(definitionChange(def)) })
	c.trash.byAge.Scan(func(_ string, def *board.Definition) bool { return add(definitionChange(def)) })
	c.deletions.Scan(func(_ uint64, change *stored.CatalogChange) bool { return add(change) })
	c.globals.tombstones.Scan(func(_ uint64, change *stored.CatalogChange) bool { return add(change) })
	c.periods.statuses.Scan(func(_ board.Incarnation, status board.PeriodStatus) bool {
		return add(periodChange(&stored.PeriodUpdate{Status: stored.PeriodStatusOf(status)}))
	})
	c.periods.finals.Scan(func(_ string, final *board.FinalPeriod) bool {
		return add(periodChange(&stored.PeriodUpdate{Finals: []*stored.FinalPeriod{stored.FinalPeriodOf(final)}}))
	})
	c.periods.seats.Scan(func(_ string, seats *stored.Seats) bool { return add(seatsChange(seats)) })
	c.rulings.byRevision.Scan(func(_ uint64, change *stored.CatalogChange) bool { return add(change) })
	c.rulings.amendments.Scan(func(_ string, a *board.Amendment) bool { return add(amendmentChange(a)) })
	c.templates.Scan(func(_ string, template *board.Definition) bool { return add(templateChange(template)) })
	c.deleted.Scan(func(_ board.Incarnation, def *board.Definition) bool {
		return w.Add(&stored.Part{Kind: &stored.Part_DeletedBoard{DeletedBoard: stored.DefinitionOf(def)}})
	})
	if c.report != nil {
		add(reportChange(c.report))
	}
	w.Add(&stored.Part{Kind: &stored.Part_Revision{Revision: c.revision}})
	if c.restoreUnderWay != 0 {
		w.Add(&stored.Part{Kind: &stored.Part_RestoreUnderWay{RestoreUnderWay: c.restoreUnderWay}})
	}
	if c.lastRestore != 0 {
		w.Add(&stored.Part{Kind: &stored.Part_Restored{Restored: c.lastRestore}})
	}
	return w.Flush()
}

// Load takes the next section of a checkpoint.
func (c *Catalog) Load(section []byte) error {
	return stored.EachPart(section, func(part *stored.Part) error {
		switch kind := part.Kind.(type) {
		case *stored.Part_Change:
			c.apply(kind.Change)
		case *stored.Part_Revision:
			c.revision = kind.Revision
		case *stored.Part_RestoreUnderWay:
			c.restoreUnderWay = kind.RestoreUnderWay
		case *stored.Part_DeletedBoard:
			def := kind.DeletedBoard.Domain()
			c.deleted.Set(def.Incarnation, def)
			c.lastEntityChange = max(c.lastEntityChange, def.Entity.Since)
		case *stored.Part_Restored:
			c.lastRestore = kind.Restored
		default:
			return fmt.Errorf("a catalog checkpoint has a part of unknown kind %T", kind)
		}
		return nil
	})
}

// AuditChanges passes on the changes in a message of the journal that belong in the audit trail, which are
// the definitions and the deletions, of boards and of templates, and the rulings.
func AuditChanges(message []byte, take func(index int, change *stored.CatalogChange) error) error {
	var batch stored.CatalogBatch
	if err := proto.Unmarshal(message, &batch); err != nil {
		return err
	}
	for i, change := range batch.Changes {
		switch {
		case change.RenamedTo != "" || change.Verb == verbUnlisted || change.GetDefined().GetDeletedAt() != 0:
			continue
		case change.Verb == verbTemplate || change.GetRuling() != nil || change.GetPurged() != nil:
		case change.GetDeleted() != "":
			change.Verb = verbDelete // The request may have been a replacement, which deletes the staged board.
		case change.GetDefined() == nil:
			continue
		case change.Verb == "":
			change.Verb = verbDefine // The earliest journals have no verbs.
		}
		if err := take(i, change); err != nil {
			return err
		}
	}
	return nil
}
