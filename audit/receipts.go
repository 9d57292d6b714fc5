package audit

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"slices"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/query"
)

// receiptTimeout is how long a receipt waits for a peer or the database before it shows them as not done.
const receiptTimeout = 2 * time.Second

// Erasure is what remains of a member.
type Erasure struct {
	ID       string    `json:"receipt"`
	Entity   string    `json:"entity,omitempty" doc:"Absent for member."`
	ErasedAt time.Time `json:"erasedAt"`
	KeyName  string    `json:"key,omitempty" doc:"The name of the API key that asked for it."`
	LiftedAt time.Time `json:"liftedAt,omitzero" required:"false" doc:"When the id was allowed to start afresh."`
	LiftedBy string    `json:"liftedBy,omitempty" doc:"The name of the API key that asked for that."`
}

// Receipt tracks an erasure.
type Receipt struct {
	Erasure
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

// A receipt's id is the shard in 2 bytes, and then the erasure's bucket in 4 and its key, in hexadecimal.
const receiptIDBytes = 2 + 4 + board.HashBytes

func describeErasure(number int, erasure *stored.Erasure) Erasure {
	id := binary.BigEndian.AppendUint16(nil, uint16(number))
	id = binary.BigEndian.AppendUint32(id, erasure.Bucket)
	id = append(id, erasure.Key...)
	described := Erasure{
		ID:       hex.EncodeToString(id),
		Entity:   erasure.Entity,
		ErasedAt: time.Unix(0, erasure.Time).UTC(),
		KeyName:  erasure.KeyName,
		LiftedBy: erasure.LiftedBy,
	}
	if erasure.Lifted != 0 {
		described.LiftedAt = time.Unix(0, erasure.Lifted).UTC()
	}
	return described
}

func newReceipt(number int, erasure *stored.Erasure, regions map[string]Traces) Receipt {
	complete := true
	for _, traces := range regions {
		complete = complete && traces == Traces{Boards: true, Database: true, Checkpoints: true, Journal: true}
	}
	return Receipt{Erasure: describeErasure(number, erasure), Complete: complete, Regions: regions}
}

// parseReceiptID returns as much of an erasure as it takes to find it.
func parseReceiptID(id string) (number int, _ *stored.Erasure, ok bool) {
	data, err := hex.DecodeString(id)
	if err != nil || len(data) != receiptIDBytes {
		return 0, nil, false
	}
	erasure := &stored.Erasure{Bucket: binary.BigEndian.Uint32(data[2:]), Key: data[6:]}
	return int(binary.BigEndian.Uint16(data)), erasure, true
}

// Receipts tells how far erasures have come.
type Receipts struct{ cfg *Config }

// Get asks every region how far an erasure has come.
func (r *Receipts) Get(ctx context.Context, id string) (Receipt, error) {
	notFound := problem.New(problem.ReceiptNotFound, "there is no receipt %.60q in this region", id)
	number, erasure, ok := parseReceiptID(id)
	if !ok || number >= r.cfg.Directory.Shards() {
		return Receipt{}, notFound
	}
	request := &wire.FeedRequest{Slot: uint32(number), Receipt: erasure}
	feed, err := wire.NewFeedOwnerClient(r.cfg.Router.Owner(number)).ReadFeed(ctx, request)
	if err != nil {
		return Receipt{}, err
	}
	if feed.Receipt.GetErasure() == nil {
		return Receipt{}, notFound
	}
	ctx, cancel := context.WithTimeout(ctx, 2*receiptTimeout)
	defer cancel()
	theirs, _ := query.AskEach(r.cfg.Peers, func(peer string) (Traces, error) {
		receipt, err := r.cfg.Regions.Receipt(ctx, peer, number, erasure)
		traces := tracesOf(receipt)
		if err != nil {
			traces.Fault = err.Error()
		}
		return traces, nil
	})
	traces := map[string]Traces{r.cfg.Region: tracesOf(feed.Receipt)}
	for i, peer := range r.cfg.Peers {
		traces[peer] = theirs[i]
	}
	return newReceipt(number, feed.Receipt.Erasure, traces), nil
}

func tracesOf(receipt *wire.Receipt) Traces {
	return Traces{
		Boards:      receipt.GetBoards(),
		Database:    receipt.GetDatabase(),
		Checkpoints: receipt.GetCheckpoints(),
		Journal:     receipt.GetJournal(),
	}
}

// Local answers for this region, about a shard that this node owns.
func (r *Receipts) Local(ctx context.Context, number int, erasure *stored.Erasure) (*wire.Receipt, error) {
	receipt := new(wire.Receipt)
	var scrubs []*stored.Scrub
	err := r.cfg.Shards.Inspect(number, func(state *shard.State) {
		receipt.Erasure = state.Erasures.Find(erasure)
		scrubs = state.Erasures.Scrubs()
	})
	if receipt.Erasure == nil || receipt.Erasure.Unswept {
		return receipt, err
	}
	receipt.Boards = true
	ctx, cancel := context.WithTimeout(ctx, receiptTimeout)
	defer cancel()
	covers := func(scrub *stored.Scrub) bool { return scrub.Through >= receipt.Erasure.Number }
	if i := slices.IndexFunc(scrubs, covers); i >= 0 {
		receipt.Checkpoints, receipt.Journal = r.cfg.Journal.Log(number).Forgot(ctx, scrubs[i].Sequence)
	}
	done, _ := r.cfg.History.Erasures(ctx, number, erasure.Key) // A database that is down shows as not done.
	receipt.Database = len(done) > 0
	return receipt, nil
}
