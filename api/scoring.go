package api

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/eventjson"
	"github.com/rungdb/rung/internal/fixed"
	"github.com/rungdb/rung/internal/strictjson"
	"github.com/rungdb/rung/internal/when"
)

const (
	// maxWeight bounds a step's weight and a boost, in millionths.
	maxWeight = 1_000_000 * 1_000_000
)

type window struct {
	Bucket string `json:"bucket" doc:"Points age together in buckets of this length."`
	Steps  []step `json:"steps" doc:"What a point is worth by age. Older than the last, nothing."`
}

type step struct {
	UpTo   string  `json:"upTo,omitempty" doc:"A last step without it never ends."`
	Weight decimal `json:"weight,omitzero" required:"false" doc:"The default is 1."`
}

type action struct {
	Weight decimal `json:"weight"`

	Once bool `json:"once,omitzero" required:"false" doc:"Counts once for each user, member, and period or window."`
}

func weightOf(what string, text decimal) (int64, error) {
	weight, err := fixed.Parse(string(text), board.WeightDecimals)
	if err != nil || weight < 0 || weight > maxWeight {
		return 0, invalid("%s must be 0 to 1000000 with at most %d decimals, found %.40q", what, board.WeightDecimals,
			text)
	}
	return weight, nil
}

func (w *window) rules() (_ *board.Window, err error) {
	if w == nil {
		return nil, nil
	}
	rules := new(board.Window)
	if rules.Bucket, err = parseSpan("window: bucket", w.Bucket, time.Second); err != nil {
		return nil, err
	}
	if len(w.Steps) < 1 || len(w.Steps) > board.MaxSteps {
		return nil, invalid("window: steps must be 1 to %d, found %d", board.MaxSteps, len(w.Steps))
	}
	var last int64
	for i, given := range w.Steps {
		at := fmt.Sprintf("window: steps: index %d: ", i)
		rules.Steps = append(rules.Steps, board.Step{})
		s := &rules.Steps[i]
		if s.Weight, err = weightOf(at+"weight", cmp.Or(given.Weight, "1")); err != nil {
			return nil, err
		}
		if given.UpTo == "" && i > 0 && i == len(w.Steps)-1 {
			break
		}
		s.UpTo, err = parseSpan(at+"upTo", given.UpTo, time.Duration(rules.Bucket))
		switch {
		case given.UpTo == "":
			return nil, invalid("%sonly the last of several steps may lack upTo", at)
		case err != nil:
			return nil, err
		case s.UpTo <= last:
			return nil, invalid("%supTo must be over that of the step before", at)
		case s.UpTo/rules.Bucket > board.MaxBuckets:
			return nil, invalid("%s%s is %d buckets of %s, and the limit is %d", at, given.UpTo, s.UpTo/rules.Bucket,
				w.Bucket, board.MaxBuckets)
		}
		last = s.UpTo
	}
	return rules, nil
}

func factorsOf[T any](
	field string, given map[string]T, read func(T, *board.Factor) error,
) (list []board.Factor, _ error) {
	if len(given) > board.MaxFactors {
		return nil, invalid("%s may be %d, found %d", field, board.MaxFactors, len(given))
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		f := board.Factor{Name: name}
		if err := cmp.Or(board.CheckText("its name", name, eventjson.MaxTagBytes), read(given[name], &f)); err != nil {
			return nil, invalid("%s: %.70q: %v", field, name, err)
		}
		list = append(list, f)
	}
	return list, nil
}

// fillScoring sets the window, the actions and the boosts.
func (d definition) fillScoring(rules *board.Definition) (err error) {
	if d.Window != nil && d.Reset != nil {
		return invalid("give either reset or window")
	}
	if len(d.Boosts) > 0 && len(d.Actions) == 0 {
		return invalid(
			"boosts have no effect without actions, whose weights they multiply; add actions, or remove them")
	}
	if rules.Window, err = d.Window.rules(); err != nil {
		return err
	}
	rules.Actions, err = factorsOf("actions", d.Actions, func(a action, f *board.Factor) (err error) {
		f.Once = a.Once
		if a.Weight == "" {
			return invalid("it needs a weight")
		}
		f.Value, err = fixed.Parse(string(a.Weight), rules.Decimals)
		return err
	})
	if err != nil {
		return err
	}
	rules.Boosts, err = factorsOf("boosts", d.Boosts, func(boost decimal, f *board.Factor) (err error) {
		f.Value, err = weightOf("a boost", boost)
		return err
	})
	return err
}

func (d *definition) describeScoring(def *board.Definition) {
	weight := func(millionths int64) decimal { return strictjson.DecimalOf(millionths, board.WeightDecimals) }
	if def.Window != nil {
		d.Window = &window{Bucket: when.Duration(def.Window.Bucket).String()}
		for i, s := range def.Window.Steps {
			d.Window.Steps = append(d.Window.Steps, step{Weight: weight(s.Weight)})
			if s.UpTo != 0 {
				d.Window.Steps[i].UpTo = when.Duration(s.UpTo).String()
			}
		}
	}
	d.Actions = map[string]action{}
	d.Boosts = map[string]decimal{}
	for _, f := range def.Actions {
		d.Actions[f.Name] = action{strictjson.DecimalOf(f.Value, def.Decimals), f.Once}
	}
	if len(def.Actions) == 0 {
		return // a stored definition may have boosts all the same, which PUT would refuse
	}
	for _, f := range def.Boosts {
		d.Boosts[f.Name] = weight(f.Value)
	}
}
