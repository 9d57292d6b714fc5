package audit

import (
	"context"
	"slices"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/history"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
)

// eventDecoder turns the journal's messages into lines of the audit trail.
type eventDecoder struct{ cfg *Config }

// message is one message of a slot's journal.
type message struct {
	slot int
	at   journal.Position
	data []byte
}

func (m message) ref(index int) history.Ref {
	return history.Ref{Lineage: m.at.Lineage, Place: board.PlaceOf(m.at.Sequence, index)}
}

// decode passes on the lines of a message that some needles find.
func (d *eventDecoder) decode(
	boards *catalog.Catalog, m message, needles stored.Needles, take func(history.Event) error,
) error {
	if m.slot == d.cfg.Directory.CatalogSlot() {
		return catalog.AuditChanges(m.data, func(index int, change *stored.CatalogChange) error {
			name := change.GetDefined().GetName() + change.GetDeleted() +
				change.GetTemplate().GetName() + change.GetDeletedTemplate() +
				change.GetPurged().GetName() + change.GetRuling().GetBoardName()
			return take(history.Event{Ref: m.ref(index), Board: name, Change: change})
		})
	}
	return stored.SearchRecords(m.data, needles, func(index int, record *stored.Record) error {
		line := history.Event{Ref: m.ref(index), Record: record}
		if record.Event.Board == 0 {
			return take(line)
		}
		def := d.findBoard(boards, record.Event.Board)
		if def == nil {
			return nil // The board was deleted too long ago for its events to be described.
		}
		record.Event.Entity = def.Entity.Name
		line.Board = def.Name
		line.Decimals = def.Decimals - def.ConversionSince(record.RuleVersion).AddedDecimals
		return take(line)
	})
}

// findBoard also finds a board that is newer than the given catalog.
func (d *eventDecoder) findBoard(boards *catalog.Catalog, incarnation board.Incarnation) *board.Definition {
	if def := boards.LiveOrDeleted(incarnation); def != nil {
		return def
	}
	newer, _, err := d.cfg.Catalog.Read()
	if err != nil {
		return nil
	}
	return newer.LiveOrDeleted(incarnation)
}

// withoutErased goes by the shard as it is now. It also gives each event the name and the entity that its board has
// now, as those may have been set after the event was copied to the history database.
func (d *eventDecoder) withoutErased(ctx context.Context, slot int, lines []history.Event) ([]history.Event, error) {
	if slot == d.cfg.Directory.CatalogSlot() || len(lines) == 0 {
		return lines, nil
	}
	boards, err := d.cfg.Catalog.Local()
	if err != nil {
		return nil, err
	}
	entityOf := func(event *stored.Event) board.Entity {
		if def := boards.LiveOrDeleted(event.Board); def != nil {
			return def.Entity
		}
		return board.Entity{Name: event.Entity}
	}
	members := map[board.Entity][]string{}
	for i, line := range lines {
		event := line.Record.Event
		if def := boards.LiveOrDeleted(event.Board); def != nil {
			lines[i].Board = def.Name
		}
		entity := entityOf(event)
		event.Entity = entity.Name
		members[entity] = append(members[entity], event.Member)
	}
	lives := map[board.Entity]map[string]int64{}
	for entity, ids := range members {
		lives[entity], err = leastLives(ctx, d.cfg.Router, slot, entity, ids)
		if err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(lines, func(line history.Event) bool {
		event := line.Record.Event
		return event.Life < lives[entityOf(event)][event.Member]
	}), nil
}

// leastLives returns shard.Erasures.LeastLife for those of some ids in a shard that have ever been erased. It reorders
// ids.
func leastLives(
	ctx context.Context, router Router, number int, entity board.Entity, ids []string,
) (map[string]int64, error) {
	slices.Sort(ids)
	reply, err := wire.NewErasuresClient(router.Owner(number)).Lives(ctx, &wire.LivesRequest{
		Shard: uint32(number), Entity: entity.Name, EntitySince: entity.Since, Members: slices.Compact(ids),
	})
	return reply.GetLives(), err
}
