package journal

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// JetStream removes whole files of 4 MiB, and may leave what has been dropped at the head of the
// first that it keeps. Padding of more than a file gets what came before it off the disk, once the
// padding has been dropped too. A replica also has every message in its Raft log, which is in such
// files as well, is compressed, and is cut after each 8 MiB.
const (
	paddingBytes    = 900 << 10
	paddingAlone    = (4<<20)/paddingBytes + 1
	paddingReplicas = paddingAlone + (8<<20)/paddingBytes + 1
)

// Padding returns bytes that mean nothing and do not compress, and in how many messages they are to be appended.
func (s *Store) Padding() (padding []byte, messages int) {
	padding = make([]byte, paddingBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(padding) // it never fails
	if s.cfg.Cluster != nil {
		return padding, paddingReplicas
	}
	return padding, paddingAlone
}

// PadCheckpoints puts padding after the checkpoints. It may not run beside Checkpoint.
func (l *Log) PadCheckpoints(ctx context.Context) error {
	c := &l.checkpoints
	padding, messages := c.store.Padding()
	ext, err := c.extent(ctx)
	f := frame{Position{Sequence: ext.LastSeq}, rand.Uint64(), padding}
	for i := 0; i < messages && err == nil; i++ {
		f.Sequence++
		err = c.store.disk.during(len(f.payload), func() error { return c.append(ctx, dataSubject, f) })
	}
	return err
}

// Forgot reports whether every replica has dropped the checkpoints that were replaced, and the
// events up to a sequence. One that cannot be asked has not.
func (l *Log) Forgot(ctx context.Context, sequence uint64) (checkpoints, events bool) {
	ext, err := l.checkpoints.extent(ctx)
	checkpoints = err == nil && !slices.ContainsFunc(ext.followers, away)
	ext, err = l.events.extent(ctx)
	return checkpoints, err == nil && ext.FirstSeq > sequence && !slices.ContainsFunc(ext.followers, away)
}

// away allows for a busy follower, which is often a message or two behind.
func away(p *jetstream.PeerInfo) bool {
	const silentFor, behindBy = 2 * time.Second, 5
	return !p.Current && (p.Active == 0 || p.Active > silentFor || p.Lag >= behindBy)
}
