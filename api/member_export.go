package api

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/query/reads"
)

// MemberExport is all that is held about a member besides their events. It is exported only so that its fields are
// seen through embedding.
type MemberExport struct {
	Member     string        `json:"member"`
	Entity     string        `json:"entity"`
	Profile    object        `json:"profile,omitempty"`
	Hide       *hiddenMember `json:"hide,omitempty"`
	Boards     []heldEntry   `json:"boards" doc:"One for each period, scope and snapshot of each board."`
	Claims     []heldClaim   `json:"claims"`
	Tiers      []heldTier    `json:"tiers"`
	Incomplete string        `json:"incomplete,omitempty" doc:"Why some events that should be held are missing."`
}

// memberExportAnswer describes the stream to OpenAPI.
type memberExportAnswer struct {
	MemberExport
	Events []auditEvent `json:"events"`
}

// HeldIn names a table. It is exported only so that its fields are seen through embedding.
type HeldIn struct {
	Board    string   `json:"board"`
	Period   string   `json:"period,omitempty"`
	Snapshot *instant `json:"snapshot,omitempty"`
	Global   bool     `json:"global,omitzero" required:"false"`
}

type heldEntry struct {
	HeldIn
	// Region is that of a copy of another region's entry.
	Region string `json:"region,omitempty"`
	// Rank is known once the standings are stored.
	Rank int `json:"rank,omitzero" required:"false"`
	Scores
	At       instant           `json:"at"`
	Meta     object            `json:"meta,omitempty"`
	Segments map[string]string `json:"segments,omitempty"`
	Tier     string            `json:"tier,omitempty"`
	Cohort   int               `json:"cohort,omitzero" required:"false"`
	Hidden   bool              `json:"hidden,omitzero" required:"false"`
}

type heldClaim struct {
	HeldIn
	ID string  `json:"id,omitempty"`
	At instant `json:"at"`
}

type heldTier struct {
	Board string `json:"board"`
	Tier  string `json:"tier"`
}

func describeTable(def *board.Definition, table board.TableID) HeldIn {
	if table.Snapshot {
		return HeldIn{Board: def.Name, Snapshot: new(instant(table.Period)), Global: table.Global}
	}
	return HeldIn{Board: def.Name, Period: periodID(def, table.Period), Global: table.Global}
}

func describeHeldEntry(def *board.Definition, held shard.HeldEntry) heldEntry {
	entry := held.Entry
	described := heldEntry{
		HeldIn: describeTable(def, held.Table), Region: held.Region, Rank: entry.Ranks[board.Ordinal],
		Scores: describeScores(def, entry.Standing()), At: instant(entry.Tie), Meta: object(entry.Meta),
		Segments: def.NameSegments(entry.Segments), Hidden: held.Hidden,
	}
	if cohort, seated := entry.Segments.Cohort(); seated {
		described.Tier = def.League.Tiers[cohort.Tier]
		described.Cohort = cohort.Number
	}
	return described
}

// describeDossier leaves out the boards that have been deleted, as the shards are dropping them.
func describeDossier(dossier *reads.MemberView) MemberExport {
	export := MemberExport{Profile: object(dossier.Profile), Hide: describeHideIfAny(dossier.Hide)}
	for _, held := range dossier.Entries {
		if def := dossier.Boards.ByIncarnation(held.Table.Board); def != nil {
			export.Boards = append(export.Boards, describeHeldEntry(def, held))
		}
	}
	for _, held := range dossier.Claims {
		if def := dossier.Boards.ByIncarnation(held.Table.Board); def != nil {
			claim := heldClaim{HeldIn: describeTable(def, held.Table), ID: held.ID, At: instant(held.Time)}
			export.Claims = append(export.Claims, claim)
		}
	}
	for _, held := range dossier.Tiers {
		if def := dossier.Boards.ByIncarnation(held.Board); def != nil {
			export.Tiers = append(export.Tiers, heldTier{Board: def.Name, Tier: def.League.Tiers[held.Tier]})
		}
	}
	return export
}

func exportMember(r *request) error {
	q, err := trailQuery(r, r.path.member)
	if err != nil {
		return err
	}
	dossier, err := r.service.Members.Dossier(r.ctx, *q.Entity, q.Member)
	if err != nil {
		return err
	}
	trail := r.service.Trail
	missing, err := trail.FindMissing(r.ctx, q)
	if err != nil {
		return err
	}
	export := describeDossier(dossier)
	export.Member = q.Member
	export.Entity = board.Entity{Name: *q.Entity}.String()
	export.Incomplete = strings.ToValidUTF8(missing.Detail, "?")
	head, err := json.Marshal(export, json.Deterministic(true))
	if err != nil {
		return err
	}
	format := slices.Clone(r.query).formatScores
	return sendStream(r, stream{contentType: jsonType, write: func(ctx context.Context, to io.Writer) error {
		// The writer is buffered, and repeats an error.
		_, _ = fmt.Fprintf(to, `%s,"events":[`, bytes.TrimSuffix(format(head), []byte("}")))
		separator := ""
		err := eachEvent(ctx, trail, q, func(event auditEvent) error {
			line, err := json.Marshal(event)
			if err == nil {
				_, err = fmt.Fprintf(to, "%s\n%s", separator, format(line))
			}
			separator = ","
			return err
		})
		if err == nil {
			_, err = io.WriteString(to, "]}\n")
		}
		return err
	}})
}
