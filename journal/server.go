package journal

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	grpcstatus "google.golang.org/grpc/status"

	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal/entry"
	"github.com/rungdb/rung/journal/storage"
	"github.com/rungdb/rung/journal/upgrade"
)

// server answers other nodes on the journal's port. It implements wire.ConsensusServer and wire.SnapshotsServer.
type server struct {
	store   *Store
	grpc    *grpc.Server
	serving sync.WaitGroup

	// states is nil unless the store is being run. The lock keeps it from being withdrawn while it is asked.
	mu     sync.RWMutex
	states States
}

func startServer(store *Store) (*server, error) {
	cluster := store.cfg.Cluster
	listener, err := net.Listen("tcp", cluster.Listen)
	if err != nil {
		return nil, fmt.Errorf("--cluster-listen: %w", err)
	}
	s := &server{store: store, grpc: grpc.NewServer(grpc.Creds(credentials.NewTLS(cluster.TLS)),
		grpc.MaxRecvMsgSize(maxEnvelopeBytes), grpc.InitialWindowSize(windowBytes),
		grpc.InitialConnWindowSize(windowBytes),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second}),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 10 * time.Second, Timeout: 5 * time.Second}),
		grpc.WaitForHandlers(true))}
	wire.RegisterConsensusServer(s.grpc, s)
	wire.RegisterSnapshotsServer(s.grpc, s)
	wire.RegisterArchiveServer(s.grpc, archiveServer{store})
	wire.RegisterOldFilesServer(s.grpc, upgrade.NewServer(store.cfg.Dir))
	s.serving.Go(func() { _ = s.grpc.Serve(listener) }) // It fails only when it is stopped.
	return s, nil
}

func (s *server) stop() {
	s.grpc.Stop()
	s.serving.Wait()
}

func (s *server) Send(stream wire.Consensus_SendServer) error {
	for {
		envelope, err := stream.Recv()
		if err != nil {
			return err
		}
		select {
		case s.store.driver.inbox <- envelope:
		case <-stream.Context().Done():
			return stream.Context().Err()
		}
	}
}

func (s *server) offerStates(states States) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.states = states
}

func (s *server) snapshot(slot int) (Snapshot, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.states == nil {
		return Snapshot{}, ErrNotHeld
	}
	return s.states.Snapshot(slot)
}

func (s *server) Take(request *wire.SlotRequest, stream wire.Snapshots_TakeServer) error {
	snapshot, err := s.snapshot(int(request.Slot))
	if err != nil {
		return err
	}
	defer snapshot.Release()
	at := snapshot.At.Wire()
	if err := stream.Send(&wire.CheckpointPart{Position: at}); err != nil {
		return err
	}
	return snapshot.Save(func(section []byte) error { return stream.Send(&wire.CheckpointPart{Section: section}) })
}

// archiveServer implements wire.ArchiveServer.
type archiveServer struct{ store *Store }

// use gives an error the code by which remoteSource knows it.
func (a archiveServer) use(call func(*storage.Disk) error) error {
	err := storage.ErrClosed
	if disk := a.store.local.current(); disk != nil {
		err = call(disk)
	}
	switch {
	case IsDamage(err):
		return grpcstatus.Error(codes.DataLoss, err.Error())
	case errors.Is(err, storage.ErrBehind):
		return grpcstatus.Error(codes.OutOfRange, err.Error())
	}
	return err
}

func (a archiveServer) Extent(ctx context.Context, request *wire.SlotRequest) (reply *wire.SlotExtent, _ error) {
	err := a.use(func(disk *storage.Disk) error {
		extent, err := disk.Extent(ctx, int(request.Slot))
		reply = &wire.SlotExtent{
			Lineage: extent.Lineage, First: extent.First, Last: extent.Last, Bytes: extent.Bytes,
			FirstTime: extent.FirstTime.UnixNano(), TrimmedBySize: extent.TrimmedBySize,
		}
		return err
	})
	return reply, err
}

func (a archiveServer) Seek(ctx context.Context, request *wire.SeekRequest) (*wire.Position, error) {
	reply := new(wire.Position)
	return reply, a.use(func(disk *storage.Disk) (err error) {
		reply.Sequence, err = disk.Seek(ctx, int(request.Slot), time.Unix(0, request.Time))
		return err
	})
}

func (a archiveServer) Read(ctx context.Context, request *wire.MessagesRequest) (*wire.Messages, error) {
	reply := new(wire.Messages)
	after := entry.PositionFromWire(request.After)
	return reply, a.use(func(disk *storage.Disk) (err error) {
		reply.Messages, err = disk.Read(ctx, int(request.Slot), after, request.Through)
		return err
	})
}

func (a archiveServer) ListCheckpoints(_ context.Context, request *wire.SlotRequest) (*wire.CheckpointList, error) {
	reply := new(wire.CheckpointList)
	return reply, a.use(func(disk *storage.Disk) error {
		for _, kept := range disk.Checkpoints.List(int(request.Slot)) {
			reply.Checkpoints = append(
				reply.Checkpoints, &wire.ListedCheckpoint{Number: kept.Number, Header: kept.Header})
		}
		return nil
	})
}

func (a archiveServer) ReadCheckpoint(request *wire.CheckpointRequest, stream wire.Archive_ReadCheckpointServer) error {
	return a.use(func(disk *storage.Disk) error {
		return disk.Checkpoints.Read(int(request.Slot), request.Number, func(section []byte) error {
			return stream.Send(&wire.CheckpointPart{Section: section})
		})
	})
}

func (a archiveServer) Forgotten(ctx context.Context, request *wire.SlotRequest) (reply *wire.ForgottenReply, _ error) {
	err := a.use(func(disk *storage.Disk) error {
		forgotten, err := disk.Forgotten(ctx, int(request.Slot))
		reply = &wire.ForgottenReply{Messages: forgotten.Messages, Checkpoints: forgotten.Checkpoints}
		return err
	})
	if upgrade.HasOldFiles(a.store.cfg.Dir) {
		reply = new(wire.ForgottenReply)
	}
	return reply, err
}

func (a archiveServer) Scan(ctx context.Context, _ *wire.Empty) (*wire.Empty, error) {
	if !a.store.driver.currentStatus().Voter {
		return nil, errors.New("the node has no whole copy of the journal")
	}
	return new(wire.Empty), errors.Join(a.store.Scan(ctx)...)
}
