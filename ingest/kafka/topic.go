package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// topicID is zero on brokers before Kafka 2.8, and in fetches before 3.1.
type topicID [16]byte

// topic asks the brokers about the input topic. Its client belongs to no group and creates no topic.
type topic struct {
	name, group string
	client      *kgo.Client
	admin       *kadm.Client
}

// partitionLog is a partition as the brokers have it now.
type partitionLog struct {
	topicID    topicID
	partition  int32
	leader     int32
	start, end int64
}

// commit is what the group has stored for a partition.
type commit struct {
	offset      int64
	leaderEpoch int32
	// note is zero if an operator or an earlier release of Rung committed the offset.
	note commitNote
}

func openTopic(cfg Config) (*topic, error) {
	client, err := cfg.connect()
	if err != nil {
		return nil, err
	}
	return &topic{name: cfg.Topic, group: cfg.Group, client: client, admin: kadm.NewClient(client)}, nil
}

func (t *topic) close() { t.client.Close() }

// describe goes past franz-go's cache of metadata.
func (t *topic) describe(ctx context.Context) (kmsg.MetadataResponseTopic, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &t.name}}
	response, err := request.RequestWith(ctx, t.client)
	if err != nil {
		return kmsg.MetadataResponseTopic{}, err
	}
	if len(response.Topics) != 1 {
		return kmsg.MetadataResponseTopic{}, fmt.Errorf("the brokers described %d topics", len(response.Topics))
	}
	err = kerr.ErrorForCode(response.Topics[0].ErrorCode)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		err = fmt.Errorf("there is no topic %q; create it, or correct --kafka-topic", t.name)
	}
	return response.Topics[0], err
}

// listEnds is kadm's ListEndOffsets, or its ListCommittedOffsets, which stops at open transactions.
type listEnds func(ctx context.Context, topics ...string) (kadm.ListedOffsets, error)

// logs leaves out partitions that have no leader, so that one of them does not stop the others.
func (t *topic) logs(ctx context.Context, listEnds listEnds) (map[int32]partitionLog, error) {
	described, err := t.describe(ctx)
	if err != nil {
		return nil, err
	}
	starts, startsErr := t.admin.ListStartOffsets(ctx, t.name)
	ends, endsErr := listEnds(ctx, t.name)
	logs := map[int32]partitionLog{}
	var failure error
	for _, p := range described.Partitions {
		start, hasStart := starts.Lookup(t.name, p.Partition)
		end, hasEnd := ends.Lookup(t.name, p.Partition)
		if !hasStart || !hasEnd || start.Err != nil || end.Err != nil {
			cause := cmp.Or(start.Err, end.Err, startsErr, endsErr, error(kerr.LeaderNotAvailable))
			failure = fmt.Errorf("partition %d: %w", p.Partition, cause)
			continue
		}
		logs[p.Partition] = partitionLog{
			topicID: described.TopicID, partition: p.Partition, leader: p.Leader, start: start.Offset, end: end.Offset,
		}
	}
	return logs, failure
}

func (t *topic) commits(ctx context.Context) (map[int32]commit, error) {
	fetched, err := t.admin.FetchOffsets(ctx, t.group)
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, err
	}
	commits := map[int32]commit{}
	for partition, stored := range fetched[t.name] {
		if stored.Err != nil {
			return nil, stored.Err
		}
		if stored.At < 0 {
			continue
		}
		var note commitNote
		if json.Unmarshal([]byte(stored.Metadata), &note) != nil {
			note = commitNote{}
		}
		commits[partition] = commit{offset: stored.At, leaderEpoch: stored.LeaderEpoch, note: note}
	}
	return commits, nil
}

// recordFrom returns the first record at or after an offset, aborted or not, or nil if there is none.
func (t *topic) recordFrom(ctx context.Context, log partitionLog, offset int64) (*kgo.Record, error) {
	if offset >= log.end {
		return nil, nil
	}
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition = log.partition
	wanted.FetchOffset = offset
	wanted.PartitionMaxBytes = 1 // a broker sends the first batch whole, whatever its size
	request := kmsg.NewPtrFetchRequest()
	request.Topics = []kmsg.FetchRequestTopic{
		{Topic: t.name, TopicID: log.topicID, Partitions: []kmsg.FetchRequestTopicPartition{wanted}},
	}
	response, err := request.RequestWith(ctx, t.client.Broker(int(log.leader)))
	if err != nil {
		return nil, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return nil, cmp.Or(kerr.ErrorForCode(response.ErrorCode), errors.New("the broker's answer lacks the partition"))
	}
	options := kgo.ProcessFetchPartitionOpts{KeepControlRecords: true, Offset: offset}
	fetched, _ := kgo.ProcessFetchPartition(options, &response.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
	if len(fetched.Records) == 0 {
		return nil, fetched.Err
	}
	return fetched.Records[0], nil
}

// epochEnd returns the offset at which a leader epoch ends, or -1 if the broker does not know the epoch.
func (t *topic) epochEnd(ctx context.Context, partition, leaderEpoch int32) (int64, error) {
	ends, err := t.admin.OffsetForLeaderEpoch(ctx, kadm.OffsetForLeaderEpochRequest{t.name: {partition: leaderEpoch}})
	if err != nil {
		return 0, err
	}
	end, found := ends[t.name][partition]
	if !found || errors.Is(end.Err, kerr.UnknownLeaderEpoch) {
		return -1, nil
	}
	return end.EndOffset, end.Err
}
