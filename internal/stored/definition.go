package stored

import (
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/board"
)

// counterPrefix begins the stored name of a counter. No board's name has a slash.
const counterPrefix = "/"

// NameOf is the name under which a board or a counter is stored. Checkpoints are in the order of these names.
func NameOf(kind board.Kind, name string) string {
	if kind == board.KindCounter {
		return counterPrefix + name
	}
	return name
}

// ParseName undoes NameOf.
func ParseName(stored string) (board.Kind, string) {
	if name, isCounter := strings.CutPrefix(stored, counterPrefix); isCounter {
		return board.KindCounter, name
	}
	return board.KindBoard, stored
}

// EncodeDefinition returns a definition as a shard journals it.
func EncodeDefinition(def *board.Definition) []byte { return Marshal(DefinitionOf(def)) }

// DecodeDefinition undoes EncodeDefinition.
func DecodeDefinition(data []byte) (*board.Definition, error) {
	var def Definition
	if err := proto.Unmarshal(data, &def); err != nil {
		return nil, err
	}
	return def.Domain(), nil
}

// DefinitionOf returns the stored form of a definition. Nil stays nil.
func DefinitionOf(def *board.Definition) *Definition {
	if def == nil {
		return nil
	}
	d := &Definition{
		Name:                   NameOf(def.Kind, def.Name),
		Incarnation:            def.Incarnation,
		Version:                def.Version,
		Created:                def.Created,
		Ascending:              def.Ascending,
		EarliestFirst:          def.EarliestFirst,
		Decimals:               uint32(def.Decimals),
		Min:                    def.Min,
		Max:                    def.Max,
		MaxDelta:               def.MaxDelta,
		Global:                 Merge(def.Global),
		Revision:               def.Revision,
		Key:                    def.Key,
		Actions:                convertEach(def.Actions, factorOf),
		Boosts:                 convertEach(def.Boosts, factorOf),
		EventsPerUserPerSecond: def.EventsPerUserPerSecond,
		Public:                 def.Public,
		MaxAge:                 def.MaxAge,
		Entity:                 def.Entity.Name,
		EntitySince:            def.Entity.Since,
		Periods:                resetOf(def.Periods),
		Columns:                convertEach(def.Columns, columnOf),
		Rounds:                 def.Rounds,
		Duration:               def.Duration,
		Segments:               def.Segments,
		League:                 leagueOf(def.League),
		Attempts:               def.Attempts,
		Bands:                  convertEach(def.Bands, bandOf),
		Snapshots:              snapshotRuleOf(def.Snapshots),
		Conversions:            convertEach(def.Conversions, conversionOf),
		Trial:                  TrialOf(def.Trial),
		Protected:              def.Protected,
		DeletedAt:              def.DeletedAt,
		Partial:                def.Partial,
		FromBackup:             def.FromBackup,
		Recomputations:         convertEach(def.Recomputations, recomputationOf),
	}
	if s := def.Sharing; s != nil {
		d.Sharing = &Sharing{
			GlobalIds: s.GlobalIDs, Changed: s.Changed, Since: s.Since, Key: s.Key, Adopted: s.Adopted,
			FormerIds: s.FormerIDs, Revived: s.Revived,
		}
	}
	if s := def.Seasons; s != nil {
		d.Seasons = &Seasons{
			Began: s.Began, Cuts: convertEach(s.Cuts, cutOf), Waivers: convertEach(s.Waivers, waiverOf),
			Reviewed: s.Reviewed, Silent: s.Silent,
		}
	}
	if r := def.Replacement; r != nil {
		d.Replacement = &Replacement{Version: r.Version, Staged: r.Staged, Period: r.Period}
	}
	if w := def.Window; w != nil {
		d.Window = &Window{Bucket: w.Bucket, Steps: convertEach(w.Steps, stepOf)}
	}
	if c := def.Counter; c != nil {
		d.Counter = &Counter{Online: c.Online, Exact: c.Exact, Span: c.Span}
	}
	d.unknownFields = def.NewerFields
	return d
}

// Domain undoes DefinitionOf.
func (d *Definition) Domain() *board.Definition {
	if d == nil {
		return nil
	}
	kind, name := ParseName(d.Name)
	def := &board.Definition{
		Kind:                   kind,
		Name:                   name,
		Incarnation:            d.Incarnation,
		Version:                d.Version,
		Created:                d.Created,
		Ascending:              d.Ascending,
		EarliestFirst:          d.EarliestFirst,
		Decimals:               int(d.Decimals),
		Min:                    d.Min,
		Max:                    d.Max,
		MaxDelta:               d.MaxDelta,
		Global:                 board.Merge(d.Global),
		Revision:               d.Revision,
		Key:                    d.Key,
		Actions:                convertEach(d.Actions, (*Factor).domain),
		Boosts:                 convertEach(d.Boosts, (*Factor).domain),
		EventsPerUserPerSecond: d.EventsPerUserPerSecond,
		Public:                 d.Public,
		MaxAge:                 d.MaxAge,
		Entity:                 board.Entity{Name: d.Entity, Since: d.EntitySince},
		Periods:                d.Periods.domain(),
		Columns:                convertEach(d.Columns, (*Column).domain),
		Rounds:                 d.Rounds,
		Duration:               d.Duration,
		Segments:               d.Segments,
		League:                 d.League.domain(),
		Attempts:               d.Attempts,
		Bands:                  convertEach(d.Bands, (*Band).domain),
		Snapshots:              d.Snapshots.domain(),
		Conversions:            convertEach(d.Conversions, (*Conversion).domain),
		Trial:                  d.Trial.Domain(),
		Protected:              d.Protected,
		DeletedAt:              d.DeletedAt,
		Partial:                d.Partial,
		FromBackup:             d.FromBackup,
		Recomputations:         convertEach(d.Recomputations, (*Recomputation).domain),
		NewerFields:            d.unknownFields,
	}
	if s := d.Sharing; s != nil {
		def.Sharing = &board.Sharing{
			GlobalIDs: s.GlobalIds, Changed: s.Changed, Since: s.Since, Key: s.Key, Adopted: s.Adopted,
			FormerIDs: s.FormerIds, Revived: s.Revived,
		}
	}
	if s := d.Seasons; s != nil {
		def.Seasons = &board.Seasons{
			Began: s.Began, Cuts: convertEach(s.Cuts, (*Cut).domain), Waivers: convertEach(s.Waivers, (*Waiver).domain),
			Reviewed: s.Reviewed, Silent: s.Silent,
		}
	}
	if r := d.Replacement; r != nil {
		def.Replacement = &board.Replacement{Version: r.Version, Staged: r.Staged, Period: r.Period}
	}
	if w := d.Window; w != nil {
		def.Window = &board.Window{Bucket: w.Bucket, Steps: convertEach(w.Steps, (*Step).domain)}
	}
	if c := d.Counter; c != nil {
		def.Counter = &board.Counter{Online: c.Online, Exact: c.Exact, Span: c.Span}
	}
	return def
}

// DefinitionsOf is DefinitionOf for a list.
func DefinitionsOf(defs []*board.Definition) []*Definition { return convertEach(defs, DefinitionOf) }

// DomainDefinitions undoes DefinitionsOf.
func DomainDefinitions(defs []*Definition) []*board.Definition {
	return convertEach(defs, (*Definition).Domain)
}

func factorOf(f board.Factor) *Factor { return &Factor{Name: f.Name, Value: f.Value, Once: f.Once} }
func stepOf(s board.Step) *Step       { return &Step{UpTo: s.UpTo, Weight: s.Weight} }
func cutOf(c board.Cut) *Cut          { return &Cut{Period: c.Period, End: c.End} }
func waiverOf(w board.Waiver) *Waiver { return &Waiver{Region: w.Region, Through: w.Through} }

func (f *Factor) domain() board.Factor {
	return board.Factor{Name: f.Name, Value: f.Value, Once: f.Once}
}
func (s *Step) domain() board.Step     { return board.Step{UpTo: s.UpTo, Weight: s.Weight} }
func (c *Cut) domain() board.Cut       { return board.Cut{Period: c.Period, End: c.End} }
func (w *Waiver) domain() board.Waiver { return board.Waiver{Region: w.Region, Through: w.Through} }

// convertEach returns nil for an empty list.
func convertEach[From, To any](list []From, convert func(From) To) []To {
	if len(list) == 0 {
		return nil
	}
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = convert(item)
	}
	return converted
}
