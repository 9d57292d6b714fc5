package api

import (
	"math"
	"net/http"
	"slices"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/calendar"
	"github.com/rungdb/rung/internal/eventjson"
	"github.com/rungdb/rung/internal/fixed"
	"github.com/rungdb/rung/internal/strictjson"
	"github.com/rungdb/rung/service"
)

const (
	// percentDecimals makes a percentage a share in millionths.
	percentDecimals = 4
	maxLabelBytes   = 64
)

type band struct {
	Name    string  `json:"name"`
	Top     *int    `json:"top,omitempty" doc:"The last rank. Give one of top, percent, min and max."`
	Percent decimal `json:"percent,omitzero" required:"false" doc:"The share of the board, rounded up."`
	Min     decimal `json:"min,omitzero" required:"false" doc:"The least score, where the highest ranks first."`
	Max     decimal `json:"max,omitzero" required:"false" doc:"The greatest score, where the lowest ranks first."`
}

func (b band) rules(def *board.Definition) (rules board.Band, err error) {
	rules.Name = b.Name
	if err := board.CheckText("its name", b.Name, maxLabelBytes); err != nil {
		return rules, err
	}
	limits := min(len(b.Percent), 1) + min(len(b.Min), 1) + min(len(b.Max), 1)
	switch {
	case b.Top == nil && limits != 1 || b.Top != nil && limits != 0:
		return rules, invalid("give exactly one of top, percent, min and max")
	case b.Top != nil && (*b.Top < 1 || *b.Top > math.MaxInt32):
		return rules, invalid("top must be 1 to %d, found %d", math.MaxInt32, *b.Top)
	case b.Top != nil:
		rules.Top = *b.Top
	case b.Percent != "":
		share, err := fixed.Parse(string(b.Percent), percentDecimals)
		if err != nil || share < 1 || share > board.WholeShare {
			return rules, invalid("percent must be 0.0001 to 100, found %.40s", b.Percent)
		}
		rules.Share = int(share)
	case b.Min != "" && def.Ascending:
		return rules, invalid("the lowest score ranks first, so give max instead of min")
	case b.Max != "" && !def.Ascending:
		return rules, invalid("the highest score ranks first, so give min instead of max")
	default:
		rules.HasScore = true
		rules.Score, err = parseRuleScore(def, b.Min+b.Max)
	}
	return rules, err
}

func (d definition) fillBands(rules *board.Definition) error {
	if len(d.Bands) > board.MaxBands {
		return invalid("bands may be %d, found %d", board.MaxBands, len(d.Bands))
	}
	for i, given := range d.Bands {
		next, err := given.rules(rules)
		if slices.ContainsFunc(rules.Bands, func(b board.Band) bool { return b.Name == given.Name }) {
			err = invalid("the name %q is given twice", given.Name)
		}
		if err != nil {
			return invalid("bands: index %d: %v", i, err)
		}
		rules.Bands = append(rules.Bands, next)
	}
	return nil
}

func describeBands(def *board.Definition) (bands []band) {
	for _, rules := range def.Bands {
		b := band{Name: rules.Name}
		switch {
		case rules.HasScore && def.Ascending:
			b.Max = strictjson.DecimalOf(rules.Score, def.Decimals)
		case rules.HasScore:
			b.Min = strictjson.DecimalOf(rules.Score, def.Decimals)
		case rules.Share > 0:
			b.Percent = strictjson.DecimalOf(int64(rules.Share), percentDecimals)
		default:
			b.Top = new(rules.Top)
		}
		bands = append(bands, b)
	}
	return bands
}

type claimRequest struct {
	Member label `json:"member"`
	ID     label `json:"id,omitempty" doc:"Lets a retry of this claim succeed."`
}

type claimAnswer struct {
	Member string `json:"member"`
	Period string `json:"period"`
	Rank   int    `json:"rank"`
	Band   string `json:"band,omitempty" doc:"Absent if none fits."`
	Scores
}

func claim(r *request) error {
	body, err := decodeBody[claimRequest](r)
	if err != nil {
		return err
	}
	if err := board.CheckMember(string(body.Member)); err != nil {
		return err
	}
	if len(body.ID) > eventjson.MaxLabelBytes {
		return invalid("id may have %d bytes, found %d", eventjson.MaxLabelBytes, len(body.ID))
	}
	if r.path.id == "" {
		return invalid("in the path: the period's id is missing")
	}
	made, err := r.service.Rewards.Claim(r.ctx, r.caller(), service.ClaimRequest{
		Board: r.path.board, PeriodID: r.path.id, Member: string(body.Member), ID: string(body.ID),
		Global: r.query.isGlobal(),
	})
	if err != nil {
		return err
	}
	status := http.StatusOK
	if made.IsFirst {
		status = http.StatusCreated
	}
	def, entry := made.Table.Def, made.Entry
	return reply(r, status, claimAnswer{
		Member: entry.Member, Period: calendar.Of(def).ID(made.Table.Period), Rank: entry.Ranks[board.Ordinal],
		Band: entry.Band, Scores: describeScores(def, entry.Standing()),
	})
}
