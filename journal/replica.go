package journal

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/minio/highwayhash"
)

// JetStream has no call that reads one chosen replica, and a damaged replica can be elected and
// pass its holes on. So a node reads its own block files, as nats-server's filestore.go lays them
// out: length (4 bytes), sequence (8), time (8), subject length (2), subject, header length (4, if
// flagged), header, message, HighwayHash (8).
const (
	recordHeadBytes = 22
	hasHeaderFlag   = 1 << 31
	erasedFlag      = 1 << 63
	tombstoneFlag   = 1 << 62
)

// ErrReplica wraps damage to this node's copy of a cluster's journal.
var ErrReplica = errors.New("this node's copy of the journal is damaged")

func (s *Store) eachStream(do func(*stream)) {
	for _, l := range s.logs {
		do(&l.events)
		do(&l.checkpoints.stream)
	}
}

// Scan reads all of this node's files, and returns the damage in them. It may run beside writes.
func (s *Store) Scan() (damage []error) {
	if s.dir == nil {
		return nil
	}
	s.eachStream(func(st *stream) {
		err := st.scan()
		if err != nil && s.server != nil {
			err = st.scan() // trimming rewrites files; damage stays
		}
		if err != nil {
			damage = append(damage, err)
		}
	})
	return damage
}

// admitReplicas keeps a damaged replica out of the cluster. Replicas' files are not synced, their
// Raft logs are; so after a power cut a broken end proves nothing, and JetStream mends it.
func (s *Store) admitReplicas() error {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	m := &s.dir.manifest
	running := "boot " + strings.TrimSpace(string(boot))
	if damage := errors.Join(s.Scan()...); damage != nil {
		if m.Running == "" || m.Running == running && len(boot) > 0 {
			return fmt.Errorf("%w: %w", ErrReplica, damage)
		}
		s.cfg.Logger.Warn("the machine stopped uncleanly; run rung verify once this node is ready", "found", damage)
	}
	s.eachStream(func(st *stream) { s.marks.set(st.slot, 0) }) // JetStream may cut a replica back and replay it
	if m.Running == running {
		return nil
	}
	m.Running = running
	return s.dir.save()
}

// retireReplicas follows a clean stop of the server.
func (s *Store) retireReplicas() {
	s.MarkReplicas()
	s.dir.manifest.Running = ""
	if err := s.dir.save(); err != nil {
		s.cfg.Logger.Warn("cannot record the clean stop", "err", err)
	}
}

// MarkReplicas records how far this node's files reach, so that a later cut shows.
func (s *Store) MarkReplicas() {
	if s.dir == nil {
		return
	}
	s.eachStream(func(st *stream) {
		blocks := st.blocks()
		if len(blocks) == 0 {
			return
		}
		info, err := os.Stat(st.blockPath(blocks[len(blocks)-1]))
		if err != nil || info.ModTime().Equal(st.marked) {
			return
		}
		var c scanner
		if c.block(st, blocks[len(blocks)-1], true) == nil && c.last > 0 {
			s.marks.set(st.slot, c.last)
			st.marked = info.ModTime()
		}
	})
}

func (s *stream) blockPath(index int) string {
	return filepath.Join(s.path(), "msgs", strconv.Itoa(index)+".blk")
}

func (s *stream) blocks() (indexes []int) {
	files, _ := os.ReadDir(filepath.Join(s.path(), "msgs")) // none is as good as an empty one
	for _, file := range files {
		if name, ok := strings.CutSuffix(file.Name(), ".blk"); ok {
			if index, err := strconv.Atoi(name); err == nil {
				indexes = append(indexes, index)
			}
		}
	}
	slices.Sort(indexes)
	return indexes
}

func (s *stream) scan() error {
	known := s.store.marks.get(s.slot)
	blocks := s.blocks()
	var c scanner
	for i, index := range blocks {
		if err := c.block(s, index, i == len(blocks)-1); err != nil {
			return err
		}
	}
	if known > c.last {
		return s.damage("it ends at message %d, and reached %d before", c.last, known)
	}
	return nil
}

type scanner struct {
	next uint64 // the sequence expected, or 0 for any
	last uint64
}

// block checks one file. The last may end in a write that is under way, or was cut off by a kill.
func (c *scanner) block(s *stream, index int, isLast bool) error {
	data, err := os.ReadFile(s.blockPath(index))
	if errors.Is(err, fs.ErrNotExist) {
		c.next = 0 // trimmed meanwhile
		return nil
	}
	key := sha256.Sum256(fmt.Appendf(nil, "%s-%d", s.name, index))
	hash, keyErr := highwayhash.New64(key[:])
	if err := cmp.Or(err, keyErr); err != nil {
		return err
	}
	for le, size := binary.LittleEndian, len(data); len(data) > 0; {
		broken := func(how string) error { return s.damage("%d.blk %s at byte %d", index, how, size-len(data)) }
		if len(data) < recordHeadBytes || int(le.Uint32(data)&^hasHeaderFlag) > len(data) {
			if isLast {
				return nil
			}
			return broken("breaks off")
		}
		length := int(le.Uint32(data) &^ hasHeaderFlag)
		subjectEnd := recordHeadBytes + int(le.Uint16(data[20:]))
		bodyStart := subjectEnd
		if le.Uint32(data)&hasHeaderFlag != 0 {
			bodyStart += 4
		}
		if bodyStart+checksumBytes > length {
			return broken("has a wrong length")
		}
		hash.Reset()
		parts := [...][]byte{data[4:20], data[recordHeadBytes:subjectEnd], data[bodyStart : length-checksumBytes]}
		for _, part := range parts {
			_, _ = hash.Write(part) // a hash never fails
		}
		if hash.Sum64() != le.Uint64(data[length-checksumBytes:]) {
			return broken("has a wrong checksum")
		}
		sequence := le.Uint64(data[4:])
		switch {
		case sequence&tombstoneFlag != 0:
		case sequence&erasedFlag != 0:
			c.next = 0 // a replica that catches up skips what was trimmed
		case c.next != 0 && sequence != c.next:
			return s.damage("messages %d to %d are missing", c.next, sequence-1)
		default:
			c.next = sequence + 1
		}
		c.last = max(c.last, sequence&^(tombstoneFlag|erasedFlag))
		data = data[length:]
	}
	return nil
}
