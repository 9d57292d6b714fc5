package api

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/fixed"
	"github.com/rungdb/rung/internal/strictjson"
)

type column struct {
	Name string `json:"name"`

	Order string `json:"order,omitempty" enum:"desc,asc" default:"desc" doc:"asc ranks the lowest score first."`

	Decimals *int `json:"decimals,omitempty" minimum:"0" maximum:"9" default:"3"`

	Unit string `json:"unit,omitempty" enum:"duration" doc:"Scores are seconds, and may be sent like 1:23.456."`
}

// Columns and segments become the headings of exports, beside exportHeadings.
var (
	headingPattern = regexp.MustCompile(`^\pL[\pL\pN_ -]{0,63}$`)
	exportHeadings = []string{"rank", "member", "at", "band"}
)

// checkHeading refuses a name that is not allowed, or that the board has already.
func checkHeading(rules *board.Definition, name string) error {
	isColumn := slices.ContainsFunc(rules.Columns, func(c board.Column) bool { return c.Name == name })
	switch {
	case !headingPattern.MatchString(name):
		return invalid("a name must be 1 to 64 letters, digits, spaces, _ and -, beginning with a letter; found %.70q",
			name)
	case slices.Contains(exportHeadings, name):
		return invalid("the name %s is taken, as exports have a column of that name", name)
	case isColumn || slices.Contains(rules.Segments, name):
		return invalid("the name %q is given twice", name)
	}
	return nil
}

func (c column) rules() (board.Column, error) {
	rules := board.Column{
		Name: c.Name, Ascending: c.Order == "asc", Decimals: *cmp.Or(c.Decimals, new(board.DefaultDecimals)),
		Duration: c.Unit == "duration",
	}
	switch {
	case c.Order != "" && c.Order != "desc" && !rules.Ascending:
		return rules, invalid("order must be desc or asc, found %.40q", c.Order)
	case rules.Decimals < 0 || rules.Decimals > fixed.MaxDecimals:
		return rules, invalid("decimals must be 0 to %d, found %d", fixed.MaxDecimals, rules.Decimals)
	case c.Unit != "" && !rules.Duration:
		return rules, invalid("unit must be duration, found %.40q", c.Unit)
	}
	return rules, nil
}

func (d definition) fillColumns(rules *board.Definition) error {
	switch {
	case d.Columns == nil:
		return nil
	case len(d.Columns) < 2 || len(d.Columns) > board.MaxColumns:
		return invalid("columns must be 2 to %d, found %d", board.MaxColumns, len(d.Columns))
	case d.Order != "" || d.Decimals != nil || d.Unit != "":
		return invalid("with columns, give order, decimals and unit in each column")
	case d.Window != nil:
		return invalid("give either columns or window")
	}
	for i, given := range d.Columns {
		next, err := given.rules()
		if err = cmp.Or(checkHeading(rules, given.Name), err); err != nil {
			return invalid("columns: index %d: %v", i, err)
		}
		rules.Columns = append(rules.Columns, next)
	}
	rules.SetFirstColumn(rules.Columns[0])
	return nil
}

func (d definition) fillSegments(rules *board.Definition) error {
	if len(d.Segments) > board.MaxSegments {
		return invalid("segments may be %d, found %d", board.MaxSegments, len(d.Segments))
	}
	for i, name := range d.Segments {
		if name == "score" {
			return invalid("segments: index %d: the name score is taken, as exports have a column of that name", i)
		}
		if err := checkHeading(rules, name); err != nil {
			return invalid("segments: index %d: %v", i, err)
		}
		rules.Segments = append(rules.Segments, name)
	}
	return nil
}

func describeColumn(rules board.Column) column {
	c := column{Name: rules.Name, Order: "desc", Decimals: new(rules.Decimals)}
	if rules.Ascending {
		c.Order = "asc"
	}
	if rules.Duration {
		c.Unit = "duration"
	}
	return c
}

func (d *definition) describeColumns(def *board.Definition) {
	for _, rules := range def.Columns {
		d.Columns = append(d.Columns, describeColumn(rules))
	}
	if d.Columns == nil {
		only := describeColumn(def.Column(0))
		d.Order = only.Order
		d.Decimals = only.Decimals
		d.Unit = only.Unit
	}
}

// Scores is a standing in an answer. It is exported only so that its fields are seen through embedding.
type Scores struct {
	Score  decimal   `json:"score"`
	Scores []decimal `json:"scores,omitempty" doc:"On a board with columns. The first is score."`
}

func describeScores(def *board.Definition, standing board.Standing) Scores {
	return Scores{Score: strictjson.DecimalOf(standing.Score, def.Decimals), Scores: describeRow(def.Columns, standing)}
}

// describeRow returns nil unless there are several columns.
func describeRow(columns []board.Column, standing board.Standing) (row []decimal) {
	for i := 0; i < len(columns) && len(columns) > 1; i++ {
		row = append(row, strictjson.DecimalOf(standing.Column(i), columns[i].Decimals))
	}
	return row
}
