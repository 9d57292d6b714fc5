package api

import (
	"cmp"

	"github.com/rungdb/rung/board"
)

const (
	defaultKeptSnapshots = 30
	maxKeptSnapshots     = 1000
)

type snapshots struct {
	Every    string `json:"every" doc:"hour, day, week, month, year, or a duration such as 6h."`
	Timezone string `json:"timezone,omitempty" doc:"As in reset."`
	Time     string `json:"time,omitempty" doc:"As in reset."`
	Weekday  string `json:"weekday,omitempty" doc:"As in reset."`

	Keep *int `json:"keep,omitempty" minimum:"1" maximum:"1000" default:"30" doc:"How many histories list."`
}

func (d definition) fillSnapshots(rules *board.Definition) error {
	given := d.Snapshots
	if given == nil {
		return nil
	}
	if given.Every == everyNames[board.EveryManual] || given.Every == everyNames[board.EveryOnce] {
		return invalid("snapshots: every must be hour, day, week, month, year or a duration, found %q", given.Every)
	}
	times := &reset{Every: given.Every, Timezone: given.Timezone, Time: given.Time, Weekday: given.Weekday, Grace: "0s"}
	every, err := times.rules("snapshots")
	if err != nil {
		return err
	}
	keep := *cmp.Or(given.Keep, new(defaultKeptSnapshots))
	if keep < 1 || keep > maxKeptSnapshots {
		return invalid("snapshots: keep must be 1 to %d, found %d", maxKeptSnapshots, keep)
	}
	rules.Snapshots = &board.Snapshots{Every: *every, Keep: keep}
	return nil
}

func describeSnapshots(rules *board.Snapshots) *snapshots {
	if rules == nil {
		return nil
	}
	times := describeReset(&rules.Every)
	return &snapshots{
		Every: times.Every, Timezone: times.Timezone, Time: times.Time, Weekday: times.Weekday, Keep: new(rules.Keep),
	}
}

type snapshotPlace struct {
	At   instant `json:"at"`
	Rank int     `json:"rank"`
	Scores
}

// memberSnapshots follows open.
func memberSnapshots(r *request) ([]snapshotPlace, error) {
	found, err := r.service.Periods.Snapshots(r.ctx, &r.view, r.path.member)
	places := []snapshotPlace{}
	for _, snapshot := range found {
		places = append(places, snapshotPlace{
			At: instant(snapshot.At), Rank: snapshot.Entry.Ranks[r.query.ranks()],
			Scores: describeScores(r.view.Def, snapshot.Entry.Standing()),
		})
	}
	return places, err
}
