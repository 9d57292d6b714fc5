package queues

import (
	"context"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/cluster/clustertest"
	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/internal/stored"
)

func TestSourcesAreSummedOverTheShards(t *testing.T) {
	got := sumByName([]*stored.Source{
		{Name: "everywhere", Seq: 9, Heard: 1},
		{Name: "everywhere" + resumeSuffix, Seq: 3},
		{Name: "in one shard", Seq: 5, Heard: 4},
		{Name: "only restored" + resumeSuffix, Seq: 8},
		{Name: "everywhere", Seq: 7, Heard: 2},
	}, 2)
	want := map[string]SourceProgress{
		"everywhere":    {Lowest: 7, Highest: 9, Heard: time.Unix(0, 2), Resume: 3},
		"in one shard":  {Highest: 5, Heard: time.Unix(0, 4)},
		"only restored": {Resume: 8},
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestCompletedOffsetsComeBackFromTheirSections(t *testing.T) {
	var tracker Tracker
	tracker.SetCompleted(map[string]int64{"q/0": 10, "q/1": 11, "q/2": 12, "q/3": 13})
	sections := tracker.ResumeSections()
	for range 10 {
		if !slices.EqualFunc(sections, tracker.ResumeSections(), slices.Equal) {
			t.Fatal("the order of the sections varies")
		}
	}
	state := shard.New()
	for _, section := range sections {
		if err := state.Load(section); err != nil {
			t.Fatal(err)
		}
	}
	if got := sumByName(state.Sources.List("q/", maxSources), 1); len(got) != 4 || got["q/2"].Resume != 12 {
		t.Errorf("the restored sources are %+v", got)
	}
}

func TestEachRegionHasAHistoryOfItsOwn(t *testing.T) {
	progressOfNewRegion := func(hasScores bool) Progress {
		region := clustertest.New(t, env.System(), 1)
		tracker := NewTracker(Config{
			Shards: 1, Catalog: region.Catalog, Router: region.Router,
			Replicas: region.Local.Replicas, States: region.Local.Shards,
			Services:     region.Services,
			HasOwnScores: func(context.Context) (bool, error) { return hasScores, nil },
		})
		clustertest.Run(t, region)
		progress, err := tracker.Progress(t.Context(), "q/")
		if err != nil {
			t.Fatal(err)
		}
		return progress
	}
	empty := progressOfNewRegion(false)
	used := progressOfNewRegion(true)
	if empty.History == used.History || !empty.Empty || used.Empty {
		t.Errorf("the empty region has %+v, and the used one %+v", empty, used)
	}
}
