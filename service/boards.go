package service

import (
	"context"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/query/reads"
)

// Inspector asks the shards about a board's scores. seasons.Inspector describes the method.
type Inspector interface {
	Contents(ctx context.Context, def *board.Definition) (board.Contents, error)
}

// Boards reads and changes the definitions of boards, counters and templates.
type Boards struct {
	Catalog   Catalog
	Inspector Inspector
	Clock     Clock
	// HasPeers says that the node follows other regions.
	HasPeers bool
	// KeepDeleted is how long a deleted board can be brought back.
	KeepDeleted time.Duration
}

// Read returns the definitions with every acknowledged change, unless it says that they are stale.
func (b *Boards) Read() (*catalog.Catalog, reads.Freshness, error) { return b.Catalog.Read() }

// Define creates a board or a counter, or changes its rules. A change that depends on the board's scores is made only
// once every shard has passed a trial, which no write can then break.
func (b *Boards) Define(ctx context.Context, caller Caller, request catalog.Define) (catalog.Result, error) {
	_, trial, err := b.plan(ctx, request)
	if err != nil {
		return catalog.Result{}, err
	}
	if trial == nil {
		return b.change(ctx, caller, request)
	}
	result, err := b.defineAfterTrial(ctx, caller, request, trial)
	if err != nil {
		// If this fails too, the next write or definition ends a trial that is in its way.
		_, _ = b.change(context.WithoutCancel(ctx), caller, catalog.SetTrial{Name: request.Rules.Name})
		return result, err
	}
	// Readers wait for a shard that has yet to convert its scores, so the caller should first. Failing that, the shard
	// does it by itself.
	_, _ = b.Inspector.Contents(ctx, result.Definition)
	return result, nil
}

func (b *Boards) defineAfterTrial(
	ctx context.Context, caller Caller, request catalog.Define, trial *board.Trial,
) (catalog.Result, error) {
	begun, err := b.change(ctx, caller, catalog.SetTrial{Name: request.Rules.Name, Trial: trial})
	if err != nil {
		return catalog.Result{}, err
	}
	contents, err := b.Inspector.Contents(ctx, begun.Definition)
	if err != nil {
		return catalog.Result{}, err
	}
	if trial.Passes(contents) { // Otherwise the catalog refuses the change, and says why.
		request.PassedTrial = begun.Definition.Version
	}
	return b.change(ctx, caller, request)
}

// Check answers as Define would, and changes nothing.
func (b *Boards) Check(ctx context.Context, request catalog.Define) (catalog.Result, error) {
	result, _, err := b.plan(ctx, request)
	return result, err
}

// plan works out what a request would come to now, and the trial that it needs, if any.
func (b *Boards) plan(ctx context.Context, request catalog.Define) (catalog.Result, *board.Trial, error) {
	boards, err := b.Catalog.Latest(ctx)
	if err != nil {
		return catalog.Result{}, nil, err
	}
	rules := request.Rules
	old := boards.Get(rules.Kind, rules.Name)
	if err := request.CheckPreconditions(old); err != nil {
		return catalog.Result{}, nil, err
	}
	now := b.Clock.Now().UnixNano()
	def, err := boards.Redefine(rules, board.Trial{}, now)
	converts := err == nil && old != nil && def.LastConversion() != old.LastConversion()
	// Other regions may have scores on a global board that have yet to arrive.
	mayTry := old != nil && old.Kind == board.KindBoard && (old.Sharing == nil || !b.HasPeers)
	if err == nil && !converts || !mayTry {
		return catalog.Result{Definition: def, Created: old == nil}, nil, err
	}
	contents, err := b.Inspector.Contents(ctx, old)
	if err != nil {
		return catalog.Result{}, nil, err
	}
	trial := board.Trial{Empty: true}
	if !contents.Empty {
		trial = board.Trial{AddedDecimals: max(rules.Decimals-old.Decimals, 0)}
	}
	if !trial.Passes(contents) {
		trial = board.Trial{}
	}
	def, err = boards.Redefine(rules, trial, now)
	return catalog.Result{Definition: def}, &trial, err
}

// Rename gives a board another name, and keeps all that it holds.
func (b *Boards) Rename(ctx context.Context, caller Caller, name, to string) (*board.Definition, error) {
	result, err := b.change(ctx, caller, catalog.Rename{Name: name, To: to})
	return result.Definition, err
}

// DefineTemplate creates or changes the template whose prefix is the name of some rules.
func (b *Boards) DefineTemplate(ctx context.Context, caller Caller, r catalog.DefineTemplate) (catalog.Result, error) {
	return b.change(ctx, caller, r)
}

// DeleteTemplate leaves the boards that were made from a template as they are.
func (b *Boards) DeleteTemplate(ctx context.Context, caller Caller, prefix string) error {
	_, err := b.change(ctx, caller, catalog.DeleteTemplate{Prefix: prefix})
	return err
}

// Delete deletes a counter with all that it holds, or puts a board in the trash.
func (b *Boards) Delete(ctx context.Context, caller Caller, kind board.Kind, name string) error {
	_, err := b.change(ctx, caller, catalog.Delete{Kind: kind, Name: name, Keep: b.KeepDeleted > 0})
	return err
}

// Purge frees a board at once or, if there is none of that name, those in the trash that had it.
func (b *Boards) Purge(ctx context.Context, caller Caller, name string) error {
	boards, err := b.Catalog.Latest(ctx)
	if err != nil {
		return err
	}
	if boards.Get(board.KindBoard, name) != nil || boards.Trash().Latest(name) == nil {
		_, err := b.change(ctx, caller, catalog.Delete{Name: name})
		return err
	}
	for def := range boards.Trash().Named(name) {
		if _, err := b.change(ctx, caller, catalog.Purge{Board: def.Incarnation}); err != nil {
			return err
		}
	}
	return nil
}

// Undelete brings back the board of a name that was deleted last. Unless as is empty, that is its new name.
func (b *Boards) Undelete(ctx context.Context, caller Caller, name, as string) (*board.Definition, error) {
	result, err := b.change(ctx, caller, catalog.Undelete{Name: name, As: as})
	return result.Definition, err
}

// Replace gives a board the scores of a staged one, and deletes that.
func (b *Boards) Replace(ctx context.Context, caller Caller, name, staged string) error {
	_, err := b.change(ctx, caller, catalog.Replace{Name: name, With: staged})
	return err
}

func (b *Boards) change(ctx context.Context, caller Caller, request catalog.Request) (catalog.Result, error) {
	return changeCatalog(ctx, b.Catalog, caller, request)
}
