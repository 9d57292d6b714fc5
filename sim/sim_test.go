package sim

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/cryptotest"
)

var (
	firstSeed = flag.Uint64("first", 1, "the first seed to run")
	seedCount = flag.Uint64("seeds", 10, "how many seeds to run")
	planted   = flag.Bool("planted", false,
		"also check that planted faults are caught, which builds the simulator again for each")
)

func runSeed(t *testing.T, seed uint64) Summary {
	cryptotest.SetGlobalRandom(t, seed)
	summary, err := Run(seed)
	if err != nil {
		t.Fatalf("seed %d breaks a promise %v\nReplay it with: make sim FIRST=%[1]d SEEDS=1", seed, err)
	}
	return summary
}

func TestPromises(t *testing.T) {
	var total Summary
	for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
		s := runSeed(t, seed)
		total = Summary{
			Ticks: total.Ticks + s.Ticks, Faults: total.Faults + s.Faults, Repairs: total.Repairs + s.Repairs,
			Takeovers: total.Takeovers + s.Takeovers, Writes: total.Writes + s.Writes, Voids: total.Voids + s.Voids,
			Hides: total.Hides + s.Hides, Closes: total.Closes + s.Closes, Reads: total.Reads + s.Reads,
			Seats: total.Seats + s.Seats,
		}
	}
	t.Logf("%d seeds: %+v", *seedCount, total)
	rarest := min(total.Repairs, total.Writes, total.Voids, total.Hides, total.Seats, total.Closes, total.Reads)
	if *seedCount >= 100 && rarest == 0 {
		t.Error("some kind of work was never done")
	}
}

func TestASeedReplays(t *testing.T) {
	for seed := range uint64(5) {
		if first, second := runSeed(t, seed), runSeed(t, seed); first != second {
			t.Errorf("seed %d gives %+v, and then %+v", seed, first, second)
		}
	}
}

// Each fault is planted in a copy of the real source, which the Go tool builds in the original's place.
func TestPlantedFaultsAreCaught(t *testing.T) {
	if !*planted {
		t.Skip("make sim-planted runs this")
	}
	for _, fault := range []struct{ name, file, sound, faulty string }{
		{"no fsync", "journal/storage/database.go", "changes.Commit(pebble.Sync)", "changes.Commit(pebble.NoSync)"},
		{
			"no fence", "journal/entry/heads.go",
			"e.Writer != head.Owner || e.Sequence != head.Sequence+1",
			"e.Writer == head.Owner && e.Sequence != head.Sequence+1",
		},
		{"no ReadIndex", "journal/consensus/reads.go", "return r.requested\n", "return r.confirmed\n"},
		{"a forgotten id", "board/shard/dedup.go", "return d.ids.find(key, int(d.batch.ForgetIds))", "return 0, false"},
	} {
		t.Run(fault.name, func(t *testing.T) {
			overlay := plant(t, fault.file, fault.sound, fault.faulty)
			output, _ := exec.CommandContext(
				t.Context(), "go", "test", "-overlay", overlay, "-run", "TestPromises", ".", "-seeds", "200").Output()
			_, finding, caught := strings.Cut(string(output), ": seed ")
			if !caught {
				t.Fatalf("the simulator did not notice:\n%s", output)
			}
			t.Log("seed", strings.Split(finding, "\n")[0])
		})
	}
}

// plant returns the file for the Go tool's flag -overlay.
func plant(t *testing.T, file, sound, faulty string) string {
	original, _ := filepath.Abs(filepath.Join("..", file))
	source, err := os.ReadFile(original)
	if count := strings.Count(string(source), sound); count != 1 {
		t.Fatalf("%s has %q %d times (%v)", file, sound, count, err)
	}
	changed := filepath.Join(t.TempDir(), "faulty.go")
	overlay := filepath.Join(t.TempDir(), "overlay.json")
	err = errors.Join(
		os.WriteFile(changed, []byte(strings.Replace(string(source), sound, faulty, 1)), 0o600),
		os.WriteFile(overlay, fmt.Appendf(nil, `{"Replace":{%q:%q}}`, original, changed), 0o600))
	if err != nil {
		t.Fatal(err)
	}
	return overlay
}
