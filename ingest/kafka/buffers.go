package kafka

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rungdb/rung/memory"
)

const (
	// concurrentFetches bounds the fetches that are in flight or buffered, however many brokers there are.
	concurrentFetches = 4
	// fetchWait is short, because a fetch from an idle broker keeps another broker waiting for its turn.
	fetchWait = 200 * time.Millisecond
	// recordBytes is a kgo.Record without its key and value.
	recordBytes = 200
	// eventBytes is a decoded event.
	eventBytes = 300
)

// fetchLimits sizes fetches so that they fit in the Background pool's share, which is 1/32 of the limit,
// after growing sixteen-fold by decompression and parsing. A broker always sends one whole batch.
func fetchLimits(budget *memory.Budget) []kgo.Opt {
	fetchBytes := int32(min(max(budget.Limit()/32/concurrentFetches/16, 64*memory.KiB), 4*memory.MiB))
	batchBytes := int(min(max(budget.Limit()/16, 16*memory.MiB), memory.GiB))
	return []kgo.Opt{
		kgo.MaxConcurrentFetches(concurrentFetches), kgo.FetchMaxWait(fetchWait),
		kgo.FetchMaxBytes(fetchBytes), kgo.FetchMaxPartitionBytes(fetchBytes), kgo.MaxDecompressBatchBytes(batchBytes),
	}
}

// heldBytes is the memory of the polled messages, of their events, and of what the client has buffered.
func heldBytes(client *kgo.Client, polled kgo.Fetches) int64 {
	var payload int64
	for r := range polled.RecordsAll() {
		payload += int64(len(r.Key) + len(r.Value))
	}
	// No event is shorter than 32 bytes of JSON.
	events := min(payload/32, 2*eventsPerWrite)
	records := int64(polled.NumRecords()) + client.BufferedFetchRecords()
	return payload + client.BufferedFetchBytes() + records*recordBytes + events*eventBytes
}
