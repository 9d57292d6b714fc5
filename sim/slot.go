package sim

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/journal/entry"
	"github.com/rungdb/rung/journal/storage"
	"github.com/rungdb/rung/replica"
)

// state is a shard's or the catalog's.
type state interface {
	storage.Machine
	Save(write func(section []byte) error) error
}

// slot stands in for a slot's actor.
type slot struct {
	node    *node
	number  int
	replica *replica.Replica
	state   state // It is nil while the replica is absent.
	isOwner bool
	// deposedAt is a tick.
	deposedAt int
	gap       *replica.Gap

	waiting []*operation
	// batch and payload are those of the append under way. The batch is empty once it has been told "unknown".
	batch   []*operation
	payload []byte
}

func (s *slot) isCatalog() bool { return s.number == s.node.world.layout.Shards }

func (s *slot) emptyState() state {
	if s.isCatalog() {
		return catalog.New()
	}
	return shard.New()
}

// boards returns nil while the node has no catalog.
func (n *node) boards() *catalog.Catalog {
	boards, _ := n.slots[len(n.slots)-1].state.(*catalog.Catalog)
	return boards
}

func (s *slot) loadFrom(disk *storage.Disk) (state, entry.Position, error) {
	return storage.LoadCheckpoint(context.Background(), disk, s.number, s.emptyState, storage.Choice{})
}

func (s *slot) load() {
	for _, disk := range s.node.sources() {
		if loaded, at, err := s.loadFrom(disk); err == nil {
			s.state = loaded
			s.replica.Loaded(at)
			s.carryOut()
			return
		}
	}
}

func (s *slot) unload() {
	s.replica.Unload()
	s.state = nil
	s.gap = nil
	s.carryOut()
}

func (s *slot) take(d *entry.Delivery) {
	s.replica.Step(d)
	s.carryOut()
}

// tick counts for one of the actor's, which are five times as long.
func (s *slot) tick() {
	if s.gap != nil {
		s.fetch()
	}
	if s.node.world.tick%5 == 0 {
		s.replica.Tick()
		s.carryOut()
	}
}

func (s *slot) fetch() {
	gap := *s.gap
	s.gap = nil
	var payloads [][]byte
	trimmed := false
	for _, disk := range s.node.sources() {
		if len(payloads) == 0 {
			var err error
			payloads, err = disk.Read(context.Background(), s.number, gap.After, gap.Through)
			trimmed = trimmed || entry.IsDamage(err)
		}
	}
	if len(payloads) == 0 && trimmed && gap.After == s.replica.Position() {
		s.unload()
		return
	}
	s.replica.Fetched(gap.After, payloads)
	s.carryOut()
}

func (s *slot) carryOut() {
	ready := s.replica.Ready()
	switch ready.Outcome {
	case replica.Pending:
	case replica.Committed:
		s.apply(replica.Message{At: s.replica.Position(), Payload: s.payload})
		for _, op := range s.batch {
			op.acknowledge()
		}
		s.batch = nil
	default:
		s.abandon()
	}
	for _, message := range ready.Replay {
		s.apply(message)
	}
	if ready.Replaced {
		fail("%s finds another lineage", s.node.name)
	}
	s.noteRole()
	s.gap = cmp.Or(ready.Fetch, s.gap)
	if e := ready.Propose; e != nil {
		e.Time = s.node.now().UnixNano()
		s.node.consensus.Propose(e)
	}
}

func (s *slot) noteRole() {
	isOwner := s.replica.Role() == replica.Owner
	switch {
	case isOwner && !s.isOwner:
		s.node.world.summary.Takeovers++
	case s.isOwner && !isOwner:
		s.deposedAt = s.node.world.tick
		s.abandon()
	}
	s.isOwner = isOwner
}

func (s *slot) apply(message replica.Message) {
	s.node.world.model.checkMessage(s, message)
	must(s.state.Replay(message.Payload))
}

// abandon has the clients send again all that they are waiting for.
func (s *slot) abandon() {
	for _, op := range slices.Concat(s.batch, s.waiting) {
		op.isSent = false
	}
	s.batch = nil
	s.waiting = nil
}

// beginBatch decides all waiting operations, except that one which is not an event gets a batch to itself.
func (s *slot) beginBatch() {
	boards := s.node.boards()
	if len(s.waiting) == 0 || !s.replica.CanAppend() || boards == nil {
		return
	}
	count := slices.IndexFunc(s.waiting, func(op *operation) bool { return op.kind != add && op.kind != hide })
	if count < 0 {
		count = len(s.waiting)
	}
	count = max(count, 1)
	s.batch = s.waiting[:count:count]
	s.waiting = s.waiting[count:]

	batch := entry.Entry{
		Flags:   entry.NeedsRules,
		Catalog: s.node.slots[len(s.node.slots)-1].replica.Position().Sequence,
	}
	var decided proto.Message
	if s.isCatalog() {
		edit := boards.Edit(s.node.now().UnixNano(), s.node.world.random)
		s.batch[0].decideInCatalog(edit)
		batch.Flags = 0
		if len(edit.Outdated) > 0 {
			batch.Flags = entry.ChangesRules
		}
		decided = &edit.Batch
	} else {
		draft := s.state.(*shard.State).Draft(s.node.now(), 1<<20)
		draft.Expire()
		for _, op := range s.batch {
			op.decideInShard(s, draft)
		}
		decided = draft.Batch()
	}
	var err error
	s.payload, err = proto.Marshal(decided)
	must(err)
	batch.Payload = s.payload
	s.replica.Append(batch)
	s.carryOut()
}
