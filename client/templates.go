package client

import (
	"context"
	"net/http"
)

// Templates holds the definitions that first writes give to new boards. A template is a Board whose Name is a prefix.
type Templates struct{ client *Client }

// Templates returns the calls for templates.
func (c *Client) Templates() Templates { return Templates{client: c} }

const templatesPath = "/v1/templates"

// Define creates a template or replaces it, and returns it as stored.
func (t Templates) Define(ctx context.Context, template Board) (stored Board, created bool, _ error) {
	r := request{method: http.MethodPut, path: templatesPath + segment(template.Name)}
	stored, status, err := sendJSON[Board](ctx, t.client, r, template)
	return stored, status == http.StatusCreated, err
}

// Get returns the template of exactly a prefix.
func (t Templates) Get(ctx context.Context, prefix string) (Board, error) {
	return get[Board](ctx, t.client, templatesPath+segment(prefix), nil)
}

// List returns a page of templates, and the Cursor of the next while more follow.
func (t Templates) List(ctx context.Context, q Query) (templates []Board, next string, _ error) {
	list, err := get[struct {
		Templates []Board `json:"templates"`
		Next      string  `json:"next"`
	}](ctx, t.client, templatesPath, q.values())
	return list.Templates, list.Next, err
}

// Delete deletes a template, and leaves its boards as they are. It is tried once.
func (t Templates) Delete(ctx context.Context, prefix string) error {
	return deleteOnce(ctx, t.client, templatesPath+segment(prefix))
}
