package features

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"slices"
	"sync"
	"time"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
)

// receiptTimeout is how long a receipt waits for a peer or the database before it shows them as not done.
const receiptTimeout = 2 * time.Second

// Receipt tracks an erasure.
type Receipt struct {
	ID       string            `json:"receipt"`
	Entity   string            `json:"entity,omitempty" doc:"Absent for member."`
	ErasedAt time.Time         `json:"erasedAt"`
	KeyName  string            `json:"key,omitempty" doc:"The name of the API key that asked for it."`
	Complete bool              `json:"complete" doc:"No region has a trace left."`
	Regions  map[string]Traces `json:"regions"`
}

// Traces says which of a region's stores are rid of the member.
type Traces struct {
	Boards      bool   `json:"boards"`
	Database    bool   `json:"database"`
	Checkpoints bool   `json:"checkpoints"`
	Journal     bool   `json:"journal"`
	Fault       string `json:"fault,omitempty" doc:"Why the region could not be asked."`
}

// Erase removes a member from this region's boards of an entity, and starts the rest.
func (r *Region) Erase(ctx context.Context, entity, member, keyName string) (Receipt, error) {
	shard := board.ShardOf(member, r.Shards())
	event := &stored.Event{Entity: entity, Member: member, KeyName: keyName}
	reply, err := r.askOwnerPatiently(ctx, &wire.Call{Slot: uint32(shard), Body: &wire.Call_Erase{Erase: event}})
	if err != nil {
		return Receipt{}, err
	}
	r.c.Freshener.AcknowledgeEverywhere(ctx, shard, reply.Position.Sequence)
	traces := map[string]Traces{r.cfg.Region: {Boards: true}}
	for _, f := range r.cfg.Peers {
		traces[f.Name] = Traces{}
	}
	return receiptOf(shard, reply.Erasure, traces), nil
}

func receiptOf(shard int, e *stored.Erasure, regions map[string]Traces) Receipt {
	id := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint16(nil, uint16(shard)), e.Bucket)
	receipt := Receipt{hex.EncodeToString(append(id, e.Key...)), e.Entity, time.Unix(0, e.Time).UTC(), e.KeyName, true, regions}
	for _, t := range regions {
		receipt.Complete = receipt.Complete && t == Traces{true, true, true, true, ""}
	}
	return receipt
}

// eraseHere erases a member of a shard that this node owns. It returns the earlier erasure, if there is one.
func (r *Region) eraseHere(ctx context.Context, shard int, e *stored.Event) (*stored.Erasure, error) {
	catalog, err := r.syncEntities(shard)
	if err != nil {
		return nil, err
	}
	var erasure *stored.Erasure
	err = r.node.Shards.Inspect(shard, func(s *board.State) { erasure = s.ErasureIn(board.Entity{Name: e.Entity}, e.Member) })
	if err != nil {
		return nil, err
	}
	if erasure == nil {
		key := make([]byte, board.ErasureKeyBytes)
		_, _ = rand.Read(key) // it never fails
		erasure = board.NewErasure(e.Entity, e.Member, key)
		// Whatever the nodes' clocks say, it must not seem older than a board's change of entity.
		erasure.Time = max(r.Now().UnixNano(), catalog.LastEntityChange())
		erasure.KeyName = e.KeyName
	}
	return r.applyErasure(ctx, shard, erasure, e.Member)
}

// syncEntities has a shard journal every acknowledged change of a board's entity, so that an erasure
// reaches the right boards. It returns the catalog that it went by.
func (r *Region) syncEntities(shard int) (*board.Catalog, error) {
	catalog, err := r.BoardsToWrite()
	for done := false; err == nil && !done; {
		err = r.node.Shards.Decide(shard, actors.DeciderFunc(func(d *board.Draft, latest *board.Catalog) error {
			catalog, done = latest, d.UseEntities(latest)
			return nil
		}))
	}
	return catalog, err
}

// applyErasure finds the member's places in sealed periods, and then erases them in one step.
func (r *Region) applyErasure(ctx context.Context, shard int, erasure *stored.Erasure, member string) (*stored.Erasure, error) {
	var sealed []board.TableID
	if err := r.node.Shards.Inspect(shard, func(s *board.State) { sealed = s.Sealed(erasure, member) }); err != nil {
		return nil, err
	}
	erasedSlots, err := r.erasedSlotsOf(ctx, member, sealed)
	if err != nil {
		return nil, err
	}
	err = r.node.Shards.Decide(shard, actors.DeciderFunc(func(d *board.Draft, _ *board.Catalog) error {
		known := d.State().Erasure(erasure)
		if known == nil { // another request for the same id may have come first
			known = d.State().ErasureIn(board.Entity{Name: erasure.Entity}, member)
		}
		if known != nil {
			erasure = known
			if !known.Unswept {
				return nil // journaling it again would leave a new trace
			}
		}
		return cmp.Or(d.Erase(erasure, member, erasedSlots), d.Remember(erasure, true))
	}))
	return erasure, err
}

func (r *Region) erasedSlotsOf(ctx context.Context, member string, sealed []board.TableID) (erasedSlots []*stored.ErasedSlot, _ error) {
	catalog, err := r.node.Catalog.Boards()
	if err != nil {
		return nil, err
	}
	for _, id := range sealed {
		g := &stored.ErasedSlot{Board: id.Board, Period: id.Period, Global: id.Global, Standing: new(stored.Standing)}
		t := board.Table{Def: catalog.ByIncarnation(id.Board), Period: id.Period, Global: id.Global}
		if erasedSlots = append(erasedSlots, g); t.Def == nil {
			continue
		}
		if id.Period > board.Stage(catalog.Ledger(id.Board), id.Global).GetFinal() {
			if err := r.sealEverywhere(ctx, t); err != nil {
				return nil, err
			}
		}
		if err := r.place(t, member, g); err != nil {
			return nil, err
		}
	}
	return erasedSlots, nil
}

// place fills an erased slot in, unless its period is leaving memory.
func (r *Region) place(t board.Table, member string, g *stored.ErasedSlot) error {
	v, err := r.viewOf(t)
	if err != nil {
		return err
	}
	if remains, err := v.remains(); err != nil || remains.Evicted {
		return err
	}
	for ranks, rank := range []*uint64{board.Ordinal: &g.Rank, board.Competition: &g.Competition} {
		page, err := v.Members([]string{member}, board.Ranks(ranks))
		if err != nil || len(page.Entries) == 0 || v.Stale {
			return cmp.Or(err, error(unavailable("the member's place in a final period cannot be read now")))
		}
		e := page.Entries[0]
		*rank, g.Standing = uint64(e.Ranks[ranks]), &stored.Standing{Score: e.Score, Tie: e.Tie}
	}
	g.Token = board.NewChecksum(t, r.tokenKey(t)).Token(member)
	return nil
}

// sweepErased carries out the erasures that came without an id, from a peer or from the database.
func (r *Region) sweepErased(ctx context.Context) {
	r.env.Every(ctx, time.Second/2, func(time.Time) {
		for shard := range r.Shards() {
			if r.node.Replicas.Role(shard) == wire.Role_ROLE_OWNER && ctx.Err() == nil {
				if err := r.sweep(ctx, shard); err != nil {
					r.dutyFailures.WithLabelValues("erase").Inc()
					r.logger.Debug("cannot erase yet", "log", r.slotName(shard), "err", err)
				}
			}
		}
	})
}

func (r *Region) sweep(ctx context.Context, shard int) error {
	var unswept []*stored.Erasure
	if err := r.node.Shards.Inspect(shard, func(s *board.State) { unswept = s.Unswept() }); err != nil || len(unswept) == 0 {
		return err
	}
	if _, err := r.syncEntities(shard); err != nil {
		return err
	}
	found, err := r.node.Shards.Find(shard, unswept)
	for erasure, member := range found {
		if err == nil {
			_, err = r.applyErasure(ctx, shard, erasure, member)
		}
	}
	if err != nil {
		return err
	}
	return r.remember(shard, unswept, true)
}

func (r *Region) remember(shard int, erased []*stored.Erasure, swept bool) error {
	for part := range slices.Chunk(erased, 1000) {
		err := r.node.Shards.Decide(shard, actors.DeciderFunc(func(d *board.Draft, _ *board.Catalog) (err error) {
			for _, e := range part {
				err = cmp.Or(err, d.Remember(e, swept))
			}
			return err
		}))
		if err != nil {
			return err
		}
	}
	return nil
}

// Receipt asks every region how far an erasure has come.
func (r *Region) Receipt(ctx context.Context, id string) (Receipt, error) {
	notFound := problem.New(problem.ReceiptNotFound, "there is no receipt %.60q in this region", id)
	data, err := hex.DecodeString(id)
	if err != nil || len(data) != 6+board.ErasureKeyBytes || int(binary.BigEndian.Uint16(data)) >= r.Shards() {
		return Receipt{}, notFound
	}
	shard, like := int(binary.BigEndian.Uint16(data)), &stored.Erasure{Bucket: binary.BigEndian.Uint32(data[2:]), Key: data[6:]}
	feed, err := wire.NewFeedOwnerClient(r.c.Router.Owner(shard)).ReadFeed(ctx, &wire.FeedRequest{Slot: uint32(shard), Receipt: like})
	own := feed.GetReceipt()
	if err != nil || own.GetErasure() == nil {
		return Receipt{}, cmp.Or(err, error(notFound))
	}
	ctx, cancel := context.WithTimeout(ctx, 2*receiptTimeout)
	defer cancel()
	theirs := make([]Traces, len(r.cfg.Peers))
	var group sync.WaitGroup
	for i, f := range r.cfg.Peers {
		group.Go(func() {
			receipt, err := r.Regions.Client.Receipt(ctx, f.Name, shard, like)
			theirs[i] = tracesOf(receipt)
			if err != nil {
				theirs[i].Fault = err.Error()
			}
		})
	}
	group.Wait()
	traces := map[string]Traces{r.cfg.Region: tracesOf(own)}
	for i, f := range r.cfg.Peers {
		traces[f.Name] = theirs[i]
	}
	return receiptOf(shard, own.Erasure, traces), nil
}

func tracesOf(r *wire.Receipt) Traces {
	return Traces{Boards: r.GetBoards(), Database: r.GetDatabase(), Checkpoints: r.GetCheckpoints(), Journal: r.GetJournal()}
}

func (r *Region) receiptHere(ctx context.Context, shard int, like *stored.Erasure) (*wire.Receipt, error) {
	receipt := new(wire.Receipt)
	var scrubs []*stored.Scrub
	err := r.node.Shards.Inspect(shard, func(s *board.State) { receipt.Erasure, scrubs = s.Erasure(like), s.Scrubs() })
	if receipt.Boards = receipt.Erasure != nil && !receipt.Erasure.Unswept; !receipt.Boards {
		return receipt, err
	}
	ctx, cancel := context.WithTimeout(ctx, receiptTimeout)
	defer cancel()
	if i := slices.IndexFunc(scrubs, func(s *stored.Scrub) bool { return s.Through >= receipt.Erasure.Number }); i >= 0 {
		receipt.Checkpoints, receipt.Journal = r.store.Log(shard).Forgot(ctx, scrubs[i].Sequence)
	}
	if receipt.Database = r.history == nil; r.history != nil {
		done, _ := r.history.Erasures(ctx, shard, like.Key) // one that is down shows as not done
		receipt.Database = len(done) > 0
	}
	return receipt, nil
}

// Recall applies the erasures that the history database knows of, and says where else they come from.
// It follows a restore.
func (r *Region) Recall(ctx context.Context) string {
	var err error
	for shard := 0; shard < r.Shards() && err == nil && r.history != nil; shard++ {
		_, err = r.askOwnerPatiently(ctx, &wire.Call{Slot: uint32(shard), Body: &wire.Call_Recall{Recall: new(wire.Empty)}})
	}
	switch shared := r.history != nil && !r.history.Embedded(); {
	case shared && err == nil:
		return "erasures since the backup have been applied again from the history database"
	case shared:
		return "erasures since the backup are not applied yet, and will be once the history database answers"
	case r.HasPeers():
		return "erasures since the backup will be applied again as the peers answer"
	}
	return "erasures since the backup cannot be applied again, as there is no --history-db or --peer to learn them from; repeat them"
}

// recallHere also returns the keys of those that the database has.
func (r *Region) recallHere(ctx context.Context, shard int) (map[string]bool, error) {
	erased, err := r.history.Erasures(ctx, shard, nil)
	done := make(map[string]bool, len(erased))
	for _, e := range erased {
		done[string(e.Key)] = true
	}
	if err == nil {
		err = r.remember(shard, erased, false)
	}
	if err == nil {
		err = r.sweep(ctx, shard)
	}
	return done, err
}
