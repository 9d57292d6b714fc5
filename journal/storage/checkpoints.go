package storage

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/journal/entry"
)

const (
	// keptCheckpoints is two, so that damage to one loses nothing: the log reaches back to the older.
	keptCheckpoints = 2
	// messageWeight is what replaying a message costs besides its payload, in bytes of payload.
	messageWeight = 256
	// checkpointAge has a slow slot checkpointed too, which keeps a start quick.
	checkpointAge = 6 * time.Hour
	unfinished    = ".new"
)

// ErrReplaced means that a checkpoint has been replaced by newer ones since it was listed.
var ErrReplaced = errors.New("the checkpoint has been replaced")

// SaveFunc writes a state as sections of at most entry.MaxPayloadBytes.
type SaveFunc func(write func(section []byte) error) error

// Checkpoint describes one file.
type Checkpoint struct {
	// Number tells it from the slot's other checkpoints on one node.
	Number uint64
	// Header is nil if even that is damaged.
	Header  *stored.CheckpointHeader
	bytes   uint64
	damaged bool
}

// Weight is the cost of replaying all of a slot's journal.
func Weight(head entry.Head) uint64 { return head.Bytes + messageWeight*head.Sequence }

// Checkpoints are the files of one journal node. They may be used by any goroutine.
type Checkpoints struct {
	cfg     Config
	dir     string
	damaged atomic.Int64

	mu         sync.Mutex
	lastNumber uint64
	// bySlot has the newest first.
	bySlot [][]Checkpoint
	wanted []bool
}

// OpenCheckpoints lists the files, and changes none.
func OpenCheckpoints(cfg Config) (*Checkpoints, error) {
	c := &Checkpoints{
		cfg:    cfg,
		dir:    cfg.FS.PathJoin(cfg.Dir, CheckpointDir),
		bySlot: make([][]Checkpoint, cfg.Slots),
		wanted: make([]bool, cfg.Slots),
	}
	names, err := cfg.FS.List(c.dir)
	if err != nil {
		return nil, entry.Damaged(theJournal, "%v", err)
	}
	slotsByName := map[string]int{}
	for slot := range cfg.Slots {
		slotsByName[c.slotName(slot)] = slot
	}
	slices.Sort(names)
	for _, name := range names {
		slotName, digits, _ := strings.Cut(name, ".")
		slot, known := slotsByName[slotName]
		number, err := strconv.ParseUint(digits, 10, 64)
		if known && err == nil {
			c.lastNumber = max(c.lastNumber, number)
			c.bySlot[slot] = append(c.bySlot[slot], c.describe(slot, number))
			slices.SortFunc(c.bySlot[slot], newestFirst)
		}
	}
	return c, nil
}

func newestFirst(a, b Checkpoint) int {
	return cmp.Or(cmp.Compare(b.Header.GetSequence(), a.Header.GetSequence()), cmp.Compare(b.Number, a.Number))
}

func (c *Checkpoints) slotName(slot int) string { return entry.SlotName(slot, c.cfg.Slots) }

func (c *Checkpoints) path(slot int, number uint64) string {
	return c.cfg.FS.PathJoin(c.dir, fmt.Sprintf("%s.%d", c.slotName(slot), number))
}

func (c *Checkpoints) describe(slot int, number uint64) Checkpoint {
	header, size, err := readCheckpointFile(c.cfg.FS, c.path(slot, number), nil)
	if err != nil {
		c.report(err)
	}
	return Checkpoint{Number: number, Header: header, bytes: size, damaged: err != nil}
}

func (c *Checkpoints) report(damage error) {
	c.damaged.Add(1)
	c.cfg.Logger.Error("a checkpoint is damaged; it is passed over, and will be replaced", "err", damage)
}

// Damaged counts the checkpoints that have been found damaged.
func (c *Checkpoints) Damaged() int64 { return c.damaged.Load() }

// List returns a slot's checkpoints that are not known to be damaged, the newest first.
func (c *Checkpoints) List(slot int) []Checkpoint {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(
		slices.Clone(c.bySlot[slot]), func(checkpoint Checkpoint) bool { return checkpoint.damaged })
}

// Read passes on a checkpoint's sections, each valid until take returns. It may find damage after some of them.
func (c *Checkpoints) Read(slot int, number uint64, take func(section []byte) error) error {
	var takeErr error
	_, _, err := readCheckpointFile(c.cfg.FS, c.path(slot, number), func(section []byte) error {
		takeErr = take(section)
		return takeErr
	})
	if err == nil || takeErr != nil {
		return takeErr
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	at := slices.IndexFunc(c.bySlot[slot], func(checkpoint Checkpoint) bool { return checkpoint.Number == number })
	if at < 0 {
		return ErrReplaced
	}
	if !c.bySlot[slot][at].damaged {
		c.bySlot[slot][at].damaged = true
		c.report(err)
	}
	return err
}

// Add stores a checkpoint, and then deletes the damaged ones and all but the newest two. One call at a time may be
// made for a slot.
func (c *Checkpoints) Add(slot int, header *stored.CheckpointHeader, save SaveFunc) error {
	files := c.cfg.FS
	temporary := files.PathJoin(c.dir, c.slotName(slot)+unfinished)
	size, err := writeCheckpointFile(files, temporary, header, save)
	if err != nil {
		return errors.Join(err, files.RemoveAll(temporary))
	}
	c.mu.Lock()
	c.lastNumber++
	added := Checkpoint{Number: c.lastNumber, Header: header, bytes: size}
	c.mu.Unlock()
	if err := errors.Join(files.Rename(temporary, c.path(slot, added.Number)), syncDir(files, c.dir)); err != nil {
		return err
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	all := append(c.bySlot[slot], added)
	slices.SortFunc(all, newestFirst)
	c.bySlot[slot] = nil
	c.wanted[slot] = false
	for _, checkpoint := range all {
		if checkpoint.damaged || checkpoint.Header.Lineage != header.Lineage || len(c.bySlot[slot]) == keptCheckpoints {
			err = errors.Join(err, files.RemoveAll(c.path(slot, checkpoint.Number)))
		} else {
			c.bySlot[slot] = append(c.bySlot[slot], checkpoint)
		}
	}
	return err
}

// Want makes a checkpoint of a slot due.
func (c *Checkpoints) Want(slot int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.wanted[slot] = true
}

// Due reports that a slot needs a checkpoint. While its state is small, its journal may grow by minGrowth first.
// Waiting for a quarter of the last one's size then bounds replay, and the bytes that checkpoints write, by the size of
// the state.
func (c *Checkpoints) Due(slot int, head entry.Head, minGrowth uint64, now time.Time) bool {
	if c.oldest(slot) < head.Forget {
		return true
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	kept := c.bySlot[slot]
	if c.wanted[slot] || slices.ContainsFunc(kept, func(checkpoint Checkpoint) bool { return checkpoint.damaged }) {
		return true
	}
	if len(kept) == 0 {
		return Weight(head) >= minGrowth
	}
	newest := kept[0]
	grown := max(Weight(head), newest.Header.Weight) - newest.Header.Weight
	isOld := now.Sub(time.Unix(0, newest.Header.Time)) >= checkpointAge
	return head.Sequence > newest.Header.Sequence && (grown >= max(minGrowth, newest.bytes/4) || isOld)
}

// LastSize is that of a slot's newest checkpoint, or 0.
func (c *Checkpoints) LastSize(slot int) uint64 {
	if kept := c.List(slot); len(kept) > 0 {
		return kept[0].bytes
	}
	return 0
}

// oldest returns the least sequence of any file of a slot, sound or not. It is 0 if there is none, as the first may
// be about to be written from an old state.
func (c *Checkpoints) oldest(slot int) uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	if kept := c.bySlot[slot]; len(kept) > 0 {
		return kept[len(kept)-1].Header.GetSequence()
	}
	return 0
}

// Cover reports that a slot can be recovered with a log that begins after a head.
func (c *Checkpoints) Cover(slot int, base entry.Head) bool {
	return base.Sequence == 0 || slices.ContainsFunc(c.List(slot), func(checkpoint Checkpoint) bool {
		return checkpoint.Header.Lineage == base.Lineage && checkpoint.Header.Sequence >= base.Sequence
	})
}

// allowTrim reports that every slot has two checkpoints at or after some heads. Of a slot that has not, it wants
// another, if that is worth it for the excess bytes by which the log is too large.
func (c *Checkpoints) allowTrim(heads *entry.Heads, excess uint64) bool {
	allowed := true
	for slot, head := range heads.Slots {
		kept := c.List(slot)
		if head.Sequence == 0 ||
			len(kept) >= keptCheckpoints && kept[keptCheckpoints-1].Header.Sequence >= head.Sequence {
			continue
		}
		allowed = false
		if excess >= c.LastSize(slot)*uint64(len(heads.Slots))/4 {
			c.Want(slot)
		}
	}
	return allowed
}
