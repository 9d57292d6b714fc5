// Package verify checks that a region's data is what its journal says.
//
// A Verifier compares each copy of a slot with a replay of the journal, and has nodes scan their files. A
// Reconciler runs all checks, those of final standings included, and stores a report in the catalog.
//
// The journal is the reference: a copy that differs from it is loaded again, and the journal is never changed
// to fit a copy. Writes go on during every check.
package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/cluster/routing"
	"github.com/rungdb/rung/cluster/transport"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
	"github.com/rungdb/rung/memory"
)

// checkTimeout bounds the check of one slot, or of the files.
const checkTimeout = 15 * time.Minute

var errBusy = problem.New(problem.Busy, "a verification is under way on this node")

// Directory knows the region's nodes and slots.
type Directory interface {
	Nodes() []routing.Node
	CatalogSlot() int
	SlotName(slot int) string
	Owns(slot int) bool
	NoOwner(slot int) *problem.Error
}

// Replicas are this node's copies of slots.
type Replicas interface {
	Digest(slot int) (*wire.Digest, journal.Position, error)
	Rebuild(ctx context.Context, slot int, cause error) error
}

// Journal is this node's access to the region's journal.
type Journal interface {
	Log(slot int) *journal.Log
	Scan(ctx context.Context) []error
}

// Config is what a Verifier needs.
type Config struct {
	Directory Directory
	Replicas  Replicas
	Journal   Journal
	// DownJournalNodes returns the addresses of the journal nodes that Directory does not list.
	DownJournalNodes func() []string
	// Memory is charged for a replay, which takes as much as a copy of the slot does.
	Memory   *memory.Pool
	Services grpc.ServiceRegistrar
	Logger   *slog.Logger
}

// Verifier checks the copies and files of all nodes. It replays one slot at a time.
type Verifier struct {
	cfg       Config
	replaying sync.Mutex
}

// NewVerifier registers the service that answers for this node's copies and files.
func NewVerifier(cfg Config) *Verifier {
	v := &Verifier{cfg: cfg}
	wire.RegisterVerificationServer(cfg.Services, server{&v.cfg})
	return v
}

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

// Sums describe the state of a slot.
type Sums struct {
	Count    uint64 `json:"count" doc:"Entries, or boards."`
	ScoreSum string `json:"scoreSum" doc:"In the boards' smallest units, wrapping at 64 bits."`
	Checksum string `json:"checksum"`
}

func (s Sums) String() string {
	return fmt.Sprintf("count %d, score sum %s, checksum %s", s.Count, s.ScoreSum, s.Checksum)
}

func sumsOf(digest *wire.Digest) Sums {
	return Sums{
		Count:    digest.Count,
		ScoreSum: fmt.Sprint(digest.ScoreSum),
		Checksum: fmt.Sprintf("%016x", digest.Checksum),
	}
}

// VerifySlot checks every copy of a slot, and has any that differs from the journal rebuilt.
func (v *Verifier) VerifySlot(ctx context.Context, slot int) (Verdict, error) {
	if !v.replaying.TryLock() {
		return Verdict{}, errBusy
	}
	defer v.replaying.Unlock()
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()

	holders := slices.DeleteFunc(v.cfg.Directory.Nodes(), func(node routing.Node) bool {
		return !routing.Holds(node, slot)
	})
	if len(holders) == 0 {
		return Verdict{}, v.unreadable(slot, v.cfg.Directory.NoOwner(slot))
	}
	var replayMemory memory.Reservation
	defer replayMemory.Release()
	if err := replayMemory.Resize(v.cfg.Memory, int64(holders[0].Copy(slot).GetBytes())); err != nil {
		return Verdict{}, err
	}
	copies, err := digestCopies(ctx, holders, slot)
	if err != nil {
		return Verdict{}, v.unreadable(slot, err)
	}
	return v.compareWithJournal(ctx, slot, copies)
}

func (v *Verifier) unreadable(slot int, cause error) error {
	return problem.New(problem.Unavailable,
		"not every copy of %s can be read: %v", v.cfg.Directory.SlotName(slot), cause)
}

// digestedCopy is what one node said of its copy.
type digestedCopy struct {
	node     routing.Node
	digest   *wire.Digest
	sequence uint64
}

// digestCopies returns the copies in the order of their sequences, so that one replay can pass them all.
func digestCopies(ctx context.Context, holders []routing.Node, slot int) ([]digestedCopy, error) {
	replies, errs := routing.CallEach(holders, func(conn transport.Conn) (*wire.CopyDigest, error) {
		return wire.NewVerificationClient(conn).Digest(ctx, &wire.SlotRequest{Slot: uint32(slot)})
	})
	if err := cmp.Or(errs...); err != nil {
		return nil, err
	}
	copies := make([]digestedCopy, len(holders))
	for i, reply := range replies {
		copies[i] = digestedCopy{node: holders[i], digest: reply.Digest, sequence: reply.Sequence}
	}
	slices.SortFunc(copies, func(a, b digestedCopy) int { return cmp.Compare(a.sequence, b.sequence) })
	return copies, nil
}

func (v *Verifier) compareWithJournal(ctx context.Context, slot int, copies []digestedCopy) (Verdict, error) {
	verdict := Verdict{Name: v.cfg.Directory.SlotName(slot)}
	log := v.cfg.Journal.Log(slot)
	empty := func() journal.State { return actors.EmptyState(slot, v.cfg.Directory.CatalogSlot()+1) }
	state, at, err := journal.Rewind(ctx, log, empty, copies[0].sequence)
	if err != nil {
		return verdict, journal.ReadProblem(err)
	}
	for _, held := range copies {
		at, err = log.Replay(ctx, at, held.sequence, state)
		if err != nil {
			return verdict, journal.ReadProblem(err)
		}
		want, err := wire.DigestOf(state.Save)
		if err != nil {
			return verdict, err
		}
		compared := Compared{
			Node:     held.node.Info().Name,
			Sequence: held.sequence,
			Found:    sumsOf(held.digest),
			Journal:  sumsOf(want),
			Rebuilt:  !proto.Equal(held.digest, want),
		}
		verdict.Copies = append(verdict.Copies, compared)
		if !compared.Rebuilt {
			continue
		}
		_, err = wire.NewVerificationClient(held.node.Conn()).Rebuild(ctx, &wire.SlotRequest{Slot: uint32(slot)})
		if err != nil {
			return verdict, problem.New(problem.Unavailable,
				"the copy on %s differs, and cannot be rebuilt: %v", compared.Node, err)
		}
	}
	return verdict, nil
}

// Scanned is what one node found in its own files.
type Scanned struct {
	Node   string   `json:"node"`
	Damage []string `json:"damage"`
}

// VerifyFiles has every journal node check its files. A node that does not answer is a finding too.
func (v *Verifier) VerifyFiles(ctx context.Context) []Scanned {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	nodes := slices.DeleteFunc(v.cfg.Directory.Nodes(), func(node routing.Node) bool { return node.Info().Seat == 0 })
	replies, errs := routing.CallEach(nodes, func(conn transport.Conn) (*wire.FileDamage, error) {
		return wire.NewVerificationClient(conn).ScanFiles(ctx, new(wire.Empty))
	})
	var scans []Scanned
	for i, node := range nodes {
		damage := replies[i].GetDamage()
		if errs[i] != nil {
			damage = []string{"not checked: " + errs[i].Error()}
		}
		scans = append(scans, Scanned{Node: node.Info().Name, Damage: damage})
	}
	for _, address := range v.cfg.DownJournalNodes() {
		scans = append(scans, Scanned{Node: address, Damage: []string{"not checked: the node is down"}})
	}
	return scans
}

// server implements wire.VerificationServer.
type server struct{ cfg *Config }

func (s server) Digest(_ context.Context, request *wire.SlotRequest) (*wire.CopyDigest, error) {
	digest, at, err := s.cfg.Replicas.Digest(int(request.Slot))
	return &wire.CopyDigest{Digest: digest, Sequence: at.Sequence}, err
}

func (s server) Rebuild(ctx context.Context, request *wire.SlotRequest) (*wire.Empty, error) {
	cause := errors.New("its copy differs from the journal")
	return new(wire.Empty), s.cfg.Replicas.Rebuild(ctx, int(request.Slot), cause)
}

func (s server) ScanFiles(ctx context.Context, _ *wire.Empty) (*wire.FileDamage, error) {
	reply := new(wire.FileDamage)
	for _, damage := range s.cfg.Journal.Scan(ctx) {
		s.cfg.Logger.Error("a scan of this node's files found damage", "err", damage)
		reply.Damage = append(reply.Damage, damage.Error())
	}
	return reply, nil
}
