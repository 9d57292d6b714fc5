package journal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal/entry"
	"github.com/rungdb/rung/journal/storage"
)

// callTimeout is how long a journal node has for a call that is not a stream. Another is then asked.
const callTimeout = 3 * time.Second

// remoteSource is the storage.Source of another node's disk.
type remoteSource struct{ client wire.ArchiveClient }

func newRemoteSource(conn grpc.ClientConnInterface) remoteSource {
	return remoteSource{wire.NewArchiveClient(conn)}
}

// callRemote makes one call, and undoes what archiveServer did to its error.
func callRemote[Request, Reply proto.Message](
	ctx context.Context, method func(context.Context, Request, ...grpc.CallOption) (Reply, error), request Request,
) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	reply, err := method(ctx, request)
	return reply, remoteError(err)
}

func remoteError(err error) error {
	switch grpcstatus.Code(err) {
	case codes.DataLoss:
		return entry.Damaged("another node's copy", "%s", grpcstatus.Convert(err).Message())
	case codes.OutOfRange:
		return storage.ErrBehind
	}
	return err
}

func (r remoteSource) Extent(ctx context.Context, slot int) (Extent, error) {
	reply, err := callRemote(ctx, r.client.Extent, &wire.SlotRequest{Slot: uint32(slot)})
	if err != nil {
		return Extent{}, err
	}
	return Extent{
		Lineage: reply.Lineage, First: reply.First, Last: reply.Last, Bytes: reply.Bytes,
		FirstTime: time.Unix(0, reply.FirstTime), TrimmedBySize: reply.TrimmedBySize,
	}, nil
}

func (r remoteSource) Seek(ctx context.Context, slot int, at time.Time) (uint64, error) {
	reply, err := callRemote(ctx, r.client.Seek, &wire.SeekRequest{Slot: uint32(slot), Time: at.UnixNano()})
	return reply.GetSequence(), err
}

func (r remoteSource) Read(ctx context.Context, slot int, after Position, through uint64) ([][]byte, error) {
	reply, err := callRemote(ctx, r.client.Read, &wire.MessagesRequest{
		Slot: uint32(slot), After: after.Wire(), Through: through,
	})
	return reply.GetMessages(), err
}

func (r remoteSource) ListCheckpoints(ctx context.Context, slot int) (list []storage.Checkpoint, _ error) {
	reply, err := callRemote(ctx, r.client.ListCheckpoints, &wire.SlotRequest{Slot: uint32(slot)})
	for _, listed := range reply.GetCheckpoints() {
		list = append(list, storage.Checkpoint{Number: listed.Number, Header: listed.Header})
	}
	return list, err
}

func (r remoteSource) ReadCheckpoint(ctx context.Context, slot int, number uint64, take func([]byte) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := r.client.ReadCheckpoint(ctx, &wire.CheckpointRequest{Slot: uint32(slot), Number: number})
	if err != nil {
		return err
	}
	return receiveSections(stream, take)
}

func receiveSections(stream grpc.ServerStreamingClient[wire.CheckpointPart], take func([]byte) error) error {
	for {
		part, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return remoteError(err)
		}
		if err := take(part.Section); err != nil {
			return err
		}
	}
}

func (r remoteSource) Forgotten(ctx context.Context, slot int) (storage.Forgotten, error) {
	reply, err := callRemote(ctx, r.client.Forgotten, &wire.SlotRequest{Slot: uint32(slot)})
	return storage.Forgotten{Messages: reply.GetMessages(), Checkpoints: reply.GetCheckpoints()}, err
}

// takeSnapshot returns a slot's state from another node's memory.
func takeSnapshot(ctx context.Context, peers *network, address string, slot int) (Snapshot, error) {
	conn := peers.dial(address) // Any node may hold the slot, so the connection is not kept.
	release := func() { _ = conn.Close() }
	stream, err := wire.NewSnapshotsClient(conn).Take(ctx, &wire.SlotRequest{Slot: uint32(slot)})
	var first *wire.CheckpointPart
	if err == nil {
		first, err = stream.Recv()
	}
	if err != nil {
		release()
		return Snapshot{}, fmt.Errorf("%w on %s: %w", ErrNotHeld, address, err)
	}
	return Snapshot{
		At:      entry.PositionFromWire(first.Position),
		Save:    func(write func([]byte) error) error { return receiveSections(stream, write) },
		Release: release,
	}, nil
}
