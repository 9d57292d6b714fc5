package service

import (
	"context"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/query/reads"
)

// Boards reads and changes the definitions of boards and counters.
type Boards struct {
	Catalog Catalog
	Clock   Clock
}

// Read returns the definitions with every acknowledged change, unless it says that they are stale.
func (b *Boards) Read() (*catalog.Catalog, reads.Freshness, error) { return b.Catalog.Read() }

// Define creates a board or a counter, or changes its rules.
func (b *Boards) Define(ctx context.Context, caller Caller, rules *board.Definition) (catalog.Result, error) {
	return b.change(ctx, caller, catalog.Define{Rules: rules})
}

// Check answers as Define would, and changes nothing.
func (b *Boards) Check(ctx context.Context, rules *board.Definition) (catalog.Result, error) {
	boards, err := b.Catalog.Latest(ctx)
	if err != nil {
		return catalog.Result{}, err
	}
	def, err := boards.Redefine(rules, b.Clock.Now().UnixNano())
	return catalog.Result{Definition: def, Created: boards.Get(rules.Kind, rules.Name) == nil}, err
}

// Delete deletes a board or a counter, with all that it holds.
func (b *Boards) Delete(ctx context.Context, caller Caller, kind board.Kind, name string) error {
	_, err := b.change(ctx, caller, catalog.Delete{Kind: kind, Name: name})
	return err
}

// Replace gives a board the scores of a staged one, and deletes that.
func (b *Boards) Replace(ctx context.Context, caller Caller, name, staged string) error {
	_, err := b.change(ctx, caller, catalog.Replace{Name: name, With: staged})
	return err
}

func (b *Boards) change(ctx context.Context, caller Caller, request catalog.Request) (catalog.Result, error) {
	results, err := b.Catalog.Change(ctx, caller.KeyName, request)
	if err != nil {
		return catalog.Result{}, err
	}
	return results[0], results[0].Err
}
