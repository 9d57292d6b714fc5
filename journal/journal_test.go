package journal

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// list is a machine that keeps its messages.
type list struct {
	items    []string
	replayed int
}

func (l *list) Load(section []byte) error {
	l.items = append(l.items, strings.TrimPrefix(string(section), "saved "))
	return nil
}

func (l *list) Replay(message []byte) error {
	l.items = append(l.items, string(message))
	l.replayed++
	return nil
}

func (l *list) save(write func([]byte) error) (err error) {
	for _, item := range l.items {
		err = errors.Join(err, write([]byte("saved "+item)))
	}
	return err
}

type fixture struct {
	*testing.T
	cfg   Config
	store *Store
	log   *Log
	state *list
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	f := &fixture{
		T:   t,
		cfg: Config{Dir: t.TempDir(), Shards: 1, MaxAge: time.Hour, Logger: slog.New(slog.DiscardHandler)},
	}
	t.Cleanup(f.close)
	f.must(f.open())
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) close() {
	if f.store != nil {
		f.must(f.store.Close())
		f.store = nil
	}
}

func (f *fixture) open() (err error) {
	f.close()
	f.store, err = Open(f.Context(), f.cfg)
	f.must(err)
	f.log = f.store.Log(0)
	f.state, err = Recover(f.Context(), f.log, func() *list { return new(list) })
	return err
}

func item(n int) string { return fmt.Sprintf("item-%03d.", n) }

func (f *fixture) appendUpTo(last int) {
	for n := len(f.state.items) + 1; n <= last; n++ {
		f.must(f.log.Append(f.Context(), []byte(item(n))))
		f.state.items = append(f.state.items, item(n))
	}
}

func (f *fixture) checkpoint() { f.must(f.log.Checkpoint(f.Context(), f.log.Point(), f.state.save)) }

func (f *fixture) trim(now time.Time) (first uint64) {
	_, err := f.log.Trim(f.Context(), now, math.MaxUint64)
	f.must(err)
	ext, err := f.log.events.extent(f.Context())
	f.must(err)
	return ext.FirstSeq
}

func (f *fixture) holds(items, replayed int) {
	f.Helper()
	var want []string
	for n := 1; n <= items; n++ {
		want = append(want, item(n))
	}
	if !slices.Equal(f.state.items, want) || f.state.replayed != replayed {
		f.Fatalf("recovered %q with %d replayed; want %d items with %d replayed", f.state.items, f.state.replayed,
			items, replayed)
	}
}

func (f *fixture) streamDir(name string) string {
	return filepath.Join(f.cfg.Dir, "jetstream", "$G", "streams", name)
}

// spoil closes the store, and rewrites the block of a stream that last mentions some text.
func (f *fixture) spoil(stream, text string, change func(data []byte, at int) []byte) {
	f.close()
	blocks, _ := filepath.Glob(filepath.Join(f.streamDir(stream), "msgs", "*.blk"))
	for _, path := range slices.Backward(blocks) {
		data, err := os.ReadFile(path)
		f.must(err)
		if at := bytes.LastIndex(data, []byte(text)); at >= 0 {
			f.must(os.WriteFile(path, change(data, at), 0o600))
			return
		}
	}
	f.Fatalf("%s does not hold %q", stream, text)
}

func flip(data []byte, at int) []byte { data[at] ^= 1; return data }
func cut(data []byte, at int) []byte  { return data[:at] }

func TestRecoveryReplaysWhatFollowsTheNewestCheckpoint(t *testing.T) {
	f := newFixture(t)
	f.appendUpTo(5)
	f.must(f.open())
	f.holds(5, 5)
	for _, n := range []int{6, 8, 10} {
		f.appendUpTo(n)
		f.checkpoint()
	}
	f.appendUpTo(13)
	f.must(f.open())
	f.holds(13, 3)
	if commits, err := f.log.checkpoints.list(t.Context()); len(commits) != 2 || f.log.DamagedCheckpoints() != 0 {
		t.Errorf("%d checkpoints are kept, %d damaged, %v; want two sound ones", len(commits),
			f.log.DamagedCheckpoints(), err)
	}
}

func TestOnlyOneOfTwoWritersExtendsTheLog(t *testing.T) {
	f := newFixture(t)
	f.appendUpTo(1)
	rival := &Log{events: f.log.events, end: f.log.end, writer: f.log.writer + 1}
	f.appendUpTo(2)
	for range 2 {
		if err := rival.Append(t.Context(), []byte("stale")); !errors.Is(err, ErrFenced) {
			t.Fatalf("a stale writer's append gave %v", err)
		}
	}
	f.must(f.open())
	f.holds(2, 2)
}

func TestAnAppendOfUnknownOutcomeLandsOnce(t *testing.T) {
	for _, landed := range []bool{true, false} {
		t.Run(fmt.Sprint("landed ", landed), func(t *testing.T) {
			f := newFixture(t)
			if landed {
				f.must(
					f.log.events.append(t.Context(), dataSubject,
						frame{Position{f.log.end.Lineage, 1}, f.log.writer, []byte(item(1))}),
				)
			}
			f.store.server.stopServer()
			if err := f.log.Append(t.Context(), []byte(item(1))); !errors.Is(err, ErrUnknown) {
				t.Fatalf("an append to a stopped server gave %v", err)
			}
			f.must(f.store.server.start())
			deadline := time.Now().Add(time.Minute)
			for ; f.log.Settle(t.Context()) != nil; time.Sleep(10 * time.Millisecond) {
				if time.Now().After(deadline) {
					t.Fatal("the append was never settled")
				}
			}
			f.must(f.log.Append(t.Context(), []byte(item(2))))
			f.must(f.open())
			f.holds(2, 2)
		})
	}
}

func TestTrimmingKeepsYoungEventsAndWhatTheOlderCheckpointNeeds(t *testing.T) {
	f := newFixture(t)
	later := time.Now().Add(2 * time.Hour)
	f.appendUpTo(10)
	f.checkpoint()
	if first := f.trim(later); first != 1 {
		t.Errorf("with one checkpoint the journal begins at %d", first)
	}
	f.appendUpTo(20)
	between := time.Now()
	f.appendUpTo(30)
	f.checkpoint()
	f.appendUpTo(40)
	f.checkpoint()
	for _, c := range []struct {
		now   time.Time
		first uint64
	}{{time.Now(), 1}, {between.Add(time.Hour), 21}, {later, 31}} {
		if first := f.trim(c.now); first != c.first {
			t.Errorf("the journal begins at %d, want %d", first, c.first)
		}
	}
	if f.trimmedBySize(time.Now()) {
		t.Error("trimming by age passes for trimming by size")
	}
	f.must(f.open())
	f.holds(40, 0)
	if found := f.store.Scan(); found != nil {
		t.Errorf("a scan of trimmed files finds %v", found)
	}
}

func TestTrimmingBySize(t *testing.T) {
	f := newFixture(t)
	f.store.cfg.MaxBytes = 2000
	f.appendUpTo(100)
	f.checkpoint()
	f.checkpoint()
	if size, err := f.log.Trim(t.Context(), time.Now(), 0); err != nil || size > 2000 || size < 1500 {
		t.Errorf("trimmed to %d bytes, %v; want a little under 2000", size, err)
	}
	if !f.trimmedBySize(time.Now()) || !f.log.CheckpointDue(time.Now()) {
		t.Fatal("the trim is not noted, or is not going to be stored")
	}
	for range 3 {
		f.checkpoint()
		f.must(f.open())
	}
	if !f.trimmedBySize(time.Now()) {
		t.Error("the trim is forgotten after restarts and checkpoints")
	}
	if f.trimmedBySize(time.Now().Add(f.cfg.MaxAge)) {
		t.Error("events are missed that would be too old by now")
	}
}

func (f *fixture) trimmedBySize(now time.Time) bool {
	trimmed, err := f.log.TrimmedBySize(f.Context(), now)
	f.must(err)
	return trimmed
}

func TestDamagedJournalIsRefusedAndCanBeRestarted(t *testing.T) {
	const stream = "journal-shard-0"
	for name, damage := range map[string]func(*fixture){
		"a bit in the middle": func(f *fixture) { f.spoil(stream, item(7), flip) },
		"a bit at the end":    func(f *fixture) { f.spoil(stream, item(10), flip) },
		"a cut tail":          func(f *fixture) { f.spoil(stream, item(9), cut) },
		"an emptied file":     func(f *fixture) { f.spoil(stream, item(9), func([]byte, int) []byte { return nil }) },
		"a lost stream":       func(f *fixture) { f.close(); f.must(os.RemoveAll(f.streamDir(stream))) },
		"a lost description": func(f *fixture) {
			f.close()
			f.must(os.Remove(filepath.Join(f.streamDir(stream), "meta.inf")))
		},
	} {
		for _, crashed := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", crashed ", crashed), func(t *testing.T) {
				f := newFixture(t)
				f.appendUpTo(4)
				f.checkpoint()
				f.appendUpTo(10)
				if found := f.store.Scan(); found != nil {
					t.Fatalf("a scan of sound files finds %v", found)
				}
				scanned := f.store
				damage(f)
				scanned.marks, _ = openMarks(f.cfg.Dir, 4, f.cfg.Logger)
				defer scanned.marks.file.Close()
				if crashed { // JetStream writes its index when it stops cleanly
					f.must(os.RemoveAll(filepath.Join(f.streamDir(stream), "msgs", "index.db")))
				}
				if name != "a lost description" && len(scanned.Scan()) != 1 {
					t.Errorf("a scan of the files finds %v", scanned.Scan())
				}
				// The first start may tidy the damage away; the second must still know of it.
				for range 2 {
					if err := f.open(); !IsDamage(err) {
						t.Fatalf("recovery gave %v and %q", err, f.state.items)
					}
				}
				kept := len(f.state.items)
				if kept < 4 || kept > 9 {
					t.Fatalf("%d items came before the damage", kept)
				}
				f.must(f.log.Restart(t.Context(), f.state.save))
				f.appendUpTo(12)
				f.must(f.open())
				f.holds(12, 12-kept)
			})
		}
	}
}

func TestDamagedCheckpointIsReportedAndPassedOver(t *testing.T) {
	const stream = "checkpoints-shard-0"
	for name, change := range map[string]func([]byte, int) []byte{"a bit": flip, "a cut": cut} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.appendUpTo(4)
			f.checkpoint()
			f.appendUpTo(8)
			f.checkpoint()
			f.trim(time.Now().Add(2 * time.Hour))
			f.spoil(stream, item(6), change)
			f.must(f.open())
			f.holds(8, 4)
			if f.log.DamagedCheckpoints() == 0 || !f.log.CheckpointDue(time.Now()) {
				t.Error("the damage is not reported, or no new checkpoint is due")
			}
			f.checkpoint()
			f.must(f.open())
			f.holds(8, 0)

			f.close()
			f.must(os.RemoveAll(f.streamDir(stream)))
			if err := f.open(); !IsDamage(err) {
				t.Fatalf("with no checkpoint and a trimmed journal, recovery gave %v and %q", err, f.state.items)
			}
		})
	}
}

func TestAnInterruptedCheckpointDoesNotCount(t *testing.T) {
	f := newFixture(t)
	f.appendUpTo(3)
	interrupted := errors.New("interrupted")
	err := f.log.Checkpoint(t.Context(), f.log.Point(), func(write func([]byte) error) error {
		return errors.Join(write([]byte("half")), interrupted)
	})
	if !errors.Is(err, interrupted) {
		t.Fatal(err)
	}
	f.must(f.open())
	f.holds(3, 3)
	f.checkpoint()
	f.must(f.open())
	f.holds(3, 0)
}

func TestAFrameHasItsOwnChecksum(t *testing.T) {
	data := frame{Position{1, 2}, 3, []byte("payload")}.encode(nil)
	for at := range data {
		if _, err := decodeFrame(flip(slices.Clone(data), at)); err == nil {
			t.Errorf("a flip in byte %d goes unnoticed", at)
		}
		if _, err := decodeFrame(data[:at]); err == nil {
			t.Errorf("a cut at byte %d goes unnoticed", at)
		}
	}
}

func TestANewOwnerKeepsItsPredecessorsCheckpoint(t *testing.T) {
	f := newFixture(t)
	standby := f.store.NewLog(0)
	state, err := Recover(t.Context(), standby, func() *list { return new(list) })
	f.must(err)
	f.appendUpTo(3)
	f.checkpoint()
	f.must(standby.CatchUp(t.Context(), 3, state.Replay))
	f.must(standby.Checkpoint(t.Context(), standby.Point(), state.save))
	if commits, err := standby.checkpoints.list(t.Context()); len(commits) != 2 {
		t.Errorf("%d checkpoints are kept, %v", len(commits), err)
	}
}
