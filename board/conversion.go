package board

import (
	"github.com/rungdb/rung/internal/fixed"
)

// Conversion is a change of rules that gave a board's scores another form. Each shard converts its own when it
// journals the new definition, and records from before then are converted when they are read.
type Conversion struct {
	// Version is that of the definition that brought the change.
	Version       uint32
	AddedDecimals int
	// Period is the one that the scores of a board without periods went to, or 0.
	Period int64
}

// LastConversion is the version of the board's last conversion, or 0.
func (d *Definition) LastConversion() uint32 {
	if len(d.Conversions) == 0 {
		return 0
	}
	return d.Conversions[len(d.Conversions)-1].Version
}

// ConversionSince sums up the conversions after a version.
func (d *Definition) ConversionSince(version uint32) (sum Conversion) {
	for _, conversion := range d.Conversions {
		if conversion.Version > version {
			sum.Version = conversion.Version
			sum.AddedDecimals += conversion.AddedDecimals
			sum.Period = max(sum.Period, conversion.Period)
		}
	}
	return sum
}

// Trial is a condition that a change of rules needs of a board's scores. While a definition has one, no write can
// break it. So if every shard is found to meet it, and the definition is still the same, the change is safe.
type Trial struct {
	// Empty needs the board to have no scores. A writer ends such a trial, and so makes it fail.
	Empty bool
	// AddedDecimals needs every score to fit with so many more decimals.
	AddedDecimals int
}

// Fits reports whether a score meets the trial's condition on decimals.
func (t *Trial) Fits(score int64) bool {
	_, fits := fixed.AddDecimals(score, t.AddedDecimals)
	return fits
}

// Contents is what a trial needs to know of a board's scores.
type Contents struct {
	Empty bool
	// Least and Greatest bound the scores.
	Least, Greatest int64
}

// Passes reports whether a board meets the trial's condition.
func (t *Trial) Passes(contents Contents) bool {
	return (contents.Empty || !t.Empty) && t.Fits(contents.Least) && t.Fits(contents.Greatest)
}

// NeedsToStayEmpty reports that a write to the board must end its trial first.
func (d *Definition) NeedsToStayEmpty() bool { return d.Trial != nil && d.Trial.Empty }
