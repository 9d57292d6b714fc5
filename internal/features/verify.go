package features

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/cluster/routing"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/throttle"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
	"github.com/rungdb/rung/memory"
)

// verifyTimeout bounds the checking of one slot, or of the files.
const verifyTimeout = 15 * time.Minute

// Verdict compares the copies of a shard, or of the catalog, with its journal.
type Verdict struct {
	Name   string     `json:"name"`
	Copies []Compared `json:"copies"`
}

// Compared is one node's copy beside a replay of the journal up to the same message.
type Compared struct {
	Node     string `json:"node"`
	Sequence uint64 `json:"sequence"`
	Found    Sums   `json:"found"`
	Journal  Sums   `json:"journal"`
	Rebuilt  bool   `json:"rebuilt" doc:"They differ, so the copy is being loaded again."`
}

// Sums describe a state.
type Sums struct {
	Count    uint64 `json:"count" doc:"Entries, or boards."`
	ScoreSum string `json:"scoreSum" doc:"In the boards' smallest units, wrapping at 64 bits."`
	Checksum string `json:"checksum"`
}

func sumsOf(d *wire.Digest) Sums {
	return Sums{d.Count, fmt.Sprint(d.ScoreSum), fmt.Sprintf("%016x", d.Checksum)}
}

// Verify checks every copy of a slot, and has any that differs rebuilt. Writes go on meanwhile.
// The replay takes as much memory on this node as a copy does.
func (r *Region) Verify(ctx context.Context, slot int) (Verdict, error) {
	if !r.verifying.TryLock() {
		return Verdict{}, problem.New(problem.Busy, "a verification is under way on this node")
	}
	defer r.verifying.Unlock()
	ctx, cancel := context.WithTimeout(ctx, verifyTimeout)
	defer cancel()
	holders := slices.DeleteFunc(r.c.Directory.Nodes(), func(p routing.Node) bool { return p.Copy(slot).GetRole() == wire.Role_ROLE_ABSENT })
	var replay memory.Reservation
	defer replay.Release()
	if len(holders) > 0 {
		if err := replay.Resize(r.node.Memory().Background, int64(holders[0].Copy(slot).GetBytes())); err != nil {
			return Verdict{}, err
		}
	}
	replies, errs := r.askAll(ctx, holders, &wire.Call{Slot: uint32(slot), Body: &wire.Call_Digest{Digest: new(wire.Empty)}})
	if err := cmp.Or(errs...); err != nil || len(holders) == 0 {
		return Verdict{}, unavailable("not every copy of %s can be read: %v", r.slotName(slot), cmp.Or(err, error(r.c.Directory.NoOwner(slot))))
	}
	order := make([]int, len(holders))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(replies[a].Position.Sequence, replies[b].Position.Sequence) })

	v, log := Verdict{Name: r.slotName(slot)}, r.store.NewLog(slot)
	state, err := journal.Rewind(ctx, log, r.newState(slot), replies[order[0]].Position.Sequence)
	for _, i := range order {
		var want *wire.Digest
		if err == nil {
			err = log.CatchUp(ctx, replies[i].Position.Sequence, func(message []byte) error {
				throttle.Yield(ctx)
				return state.Replay(message)
			})
		}
		if err == nil {
			want, err = board.Digest(state.Save)
		}
		if err != nil {
			return v, journalProblem(err)
		}
		c := Compared{holders[i].Info().Name, replies[i].Position.Sequence, sumsOf(replies[i].Digest), sumsOf(want), !proto.Equal(replies[i].Digest, want)}
		if v.Copies = append(v.Copies, c); c.Rebuilt {
			if _, err := r.ask(ctx, holders[i], &wire.Call{Slot: uint32(slot), Body: &wire.Call_Rebuild{Rebuild: new(wire.Empty)}}); err != nil {
				return v, unavailable("the copy on %s differs, and cannot be rebuilt: %v", c.Node, err)
			}
		}
	}
	return v, nil
}

func journalProblem(err error) error {
	if journal.IsDamage(err) {
		return problem.New(problem.Damaged, "%v", err)
	}
	return unavailable("cannot read the journal: %v", err)
}

type savable interface {
	journal.Machine
	Save(write func(section []byte) error) error
}

func (r *Region) newState(slot int) func() savable {
	if slot == r.catalogSlot() {
		return func() savable { return board.NewCatalog() }
	}
	return func() savable { return board.NewState() }
}

// Scanned is what one node found in its own files.
type Scanned struct {
	Node   string   `json:"node"`
	Damage []string `json:"damage"`
}

// Scan has every journal node check its files. One that does not answer is a finding too.
func (r *Region) Scan(ctx context.Context) (found []Scanned) {
	ctx, cancel := context.WithTimeout(ctx, verifyTimeout)
	defer cancel()
	nodes := slices.DeleteFunc(r.c.Directory.Nodes(), func(p routing.Node) bool { return p.Info().Seat == 0 })
	replies, errs := r.askAll(ctx, nodes, &wire.Call{Body: &wire.Call_Scan{Scan: new(wire.Empty)}})
	for i, p := range nodes {
		if found = append(found, Scanned{p.Info().Name, replies[i].GetDamage()}); errs[i] != nil {
			found[i].Damage = []string{"not checked: " + errs[i].Error()}
		}
	}
	for _, info := range r.c.MissingJournalNodes() {
		found = append(found, Scanned{r.cfg.Join[info.Seat-1], []string{"not checked: the node is down"}})
	}
	return found
}
