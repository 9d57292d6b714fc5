package seasons

import (
	"context"
	"slices"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/throttle"
	"github.com/rungdb/rung/internal/wire"
)

// marker takes the ranks of one snapshot to the shards.
type marker struct {
	cfg   *Config
	table board.Table
	// waiting has each shard's ranks that are yet to be sent, and lastErasure the number of its last erasure at the
	// beginning.
	waiting     []*stored.Marks
	lastErasure []uint64
	err         error
}

func newMarker(cfg *Config, table board.Table) *marker {
	shards := cfg.Directory.Shards()
	m := &marker{cfg: cfg, table: table, waiting: make([]*stored.Marks, shards), lastErasure: make([]uint64, shards)}
	for number := range m.waiting {
		m.waiting[number] = m.noMarks()
	}
	return m
}

func (m *marker) noMarks() *stored.Marks {
	return &stored.Marks{Board: m.table.Def.Incarnation, Period: m.table.Period, Global: m.table.Global}
}

// begin must come before the table is read.
func (m *marker) begin(ctx context.Context) error {
	return m.cfg.inEachShard(func(number int) error {
		m.waiting[number].Begins = true
		reply, err := m.send(ctx, number, nil)
		m.lastErasure[number] = reply.GetLastErasure()
		return err
	})
}

// add reports false once a shard has failed.
func (m *marker) add(ctx context.Context, entry *board.Entry) bool {
	number := board.ShardOf(entry.Member, len(m.waiting))
	marks := m.waiting[number]
	marks.Members = append(marks.Members, entry.Member)
	marks.Ranks = append(marks.Ranks, uint32(entry.Ranks[board.Ordinal]))
	if len(marks.Members) == ranksPerCall && m.err == nil {
		throttle.Yield(ctx)
		_, m.err = m.send(ctx, number, nil)
	}
	return m.err == nil
}

// finish sends the last ranks, and returns each shard's erasures since the beginning.
func (m *marker) finish(ctx context.Context) ([][]*stored.Erasure, error) {
	if m.err != nil {
		return nil, m.err
	}
	erasures := make([][]*stored.Erasure, len(m.waiting))
	err := m.cfg.inEachShard(func(number int) error {
		reply, err := m.send(ctx, number, &m.lastErasure[number])
		erasures[number] = reply.GetErasures()
		return err
	})
	return erasures, err
}

func (m *marker) send(ctx context.Context, number int, erasuresAfter *uint64) (*wire.MarkReply, error) {
	request := &wire.MarkRequest{
		Shard: uint32(number), Marks: m.waiting[number], ErasuresAfter: erasuresAfter,
	}
	m.waiting[number] = m.noMarks()
	reply, err := wire.NewPeriodsClient(m.cfg.Owner(number)).Mark(ctx, request)
	m.cfg.Acknowledge(number, reply.GetSequence())
	return reply, err
}

func (s shardServer) Mark(_ context.Context, request *wire.MarkRequest) (*wire.MarkReply, error) {
	number := int(request.Shard)
	reply := new(wire.MarkReply)
	err := s.cfg.Shards.Decide(number, actors.DeciderFunc(func(draft *shard.Draft, _ *catalog.Catalog) error {
		draft.Mark(request.Marks)
		erasures := draft.State().Erasures
		reply.LastErasure = erasures.Finished()
		if request.ErasuresAfter != nil {
			reply.Erasures = slices.Collect(erasures.After(*request.ErasuresAfter))
		}
		return nil
	}))
	reply.Sequence = s.cfg.Replicas.Committed(number).Sequence
	return reply, err
}
