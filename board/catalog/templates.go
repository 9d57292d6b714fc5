package catalog

import (
	"iter"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
)

// MaxTemplates is the most templates of a region.
const MaxTemplates = 10_000

// Templates holds the rules that first writes give to new boards. A template's name is its prefix.
type Templates struct{ catalog *Catalog }

// Templates returns the part of the catalog that is about templates.
func (c *Catalog) Templates() Templates { return Templates{catalog: c} }

// Find returns the template of exactly a prefix.
func (t Templates) Find(prefix string) (*board.Definition, error) {
	if template, found := t.catalog.templates.Get(prefix); found {
		return template, nil
	}
	return nil, problem.New(problem.TemplateNotFound, "there is no template %q", prefix)
}

// List yields the templates in order, starting after a prefix.
func (t Templates) List(after string) iter.Seq[*board.Definition] {
	return func(yield func(*board.Definition) bool) {
		t.catalog.templates.Ascend(after, func(prefix string, template *board.Definition) bool {
			return prefix == after || yield(template)
		})
	}
}

// RulesForNewBoard returns the rules that a first write would give a missing board, or why it would not create one.
func (c *Catalog) RulesForNewBoard(r Ensure) (*board.Definition, *problem.Error) {
	if c.deletionOf(r.Name) != nil {
		return nil, c.notFound(board.KindBoard, r.Name)
	}
	for length := len(r.Name); length > 0; length-- {
		if template, found := c.templates.Get(r.Name[:length]); found {
			rules := template.Clone()
			rules.Name = r.Name
			return rules, nil
		}
	}
	if r.OnlyByTemplate {
		return nil, problem.New(problem.BoardNotFound,
			"there is no board %q, and no template for its name; define it first with PUT", r.Name)
	}
	return board.Default(r.Name), nil
}

func (e *Edit) defineTemplate(r DefineTemplate) Result {
	rules := r.Rules
	old, exists := e.Catalog.templates.Get(rules.Name)
	conditions := Define{Rules: rules, IfMatch: r.IfMatch, IfNoneMatch: r.IfNoneMatch}
	if err := conditions.CheckPreconditions(old); err != nil {
		return Result{Err: err}
	}
	if !exists && e.Catalog.templates.Len() >= MaxTemplates {
		return Result{Err: problem.New(problem.LimitReached, "the region has its limit of %d templates", MaxTemplates)}
	}
	if err := e.takeRoom(old, rules); err != nil {
		return Result{Err: err}
	}
	if !equal(old, rules) {
		e.record(templateChange(rules))
	}
	return Result{Definition: rules, Created: !exists}
}

func (e *Edit) deleteTemplate(prefix string) error {
	_, err := e.Catalog.Templates().Find(prefix)
	if err == nil {
		e.record(&stored.CatalogChange{Change: &stored.CatalogChange_DeletedTemplate{DeletedTemplate: prefix}})
	}
	return err
}

func templateChange(rules *board.Definition) *stored.CatalogChange {
	return &stored.CatalogChange{Change: &stored.CatalogChange_Template{Template: stored.DefinitionOf(rules)}}
}

// setTemplate deletes the template if it is given nil.
func (c *Catalog) setTemplate(prefix string, template *board.Definition) {
	old, _ := c.templates.Delete(prefix)
	if template != nil {
		c.templates.Set(prefix, template)
	}
	c.definitionBytes += bytesOfDefinition(template) - bytesOfDefinition(old)
}
