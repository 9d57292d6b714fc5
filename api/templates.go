package api

import (
	"iter"
	"net/http"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
)

type templateList struct {
	Templates []definition `json:"templates" doc:"Each has its prefix as its name."`
	Next      string       `json:"next,omitempty" doc:"The cursor of the next page, while more follow."`
}

func putTemplate(r *request) error {
	body, err := decodeBody[definition](r)
	if err != nil {
		return err
	}
	rules, err := body.rules(r.path.id)
	if err != nil {
		return err
	}
	result, err := r.service.Boards.DefineTemplate(r.ctx, r.caller(), catalog.DefineTemplate{
		Rules: rules, IfMatch: r.header("If-Match"), IfNoneMatch: r.header("If-None-Match"),
	})
	if err != nil {
		return err
	}
	return replyWithBoard(r, createdOrOK(result), result.Definition)
}

func getTemplate(r *request) error {
	boards, err := readCatalog(r)
	if err != nil {
		return err
	}
	template, err := boards.Templates().Find(r.path.id)
	if err != nil {
		return err
	}
	return replyWithBoard(r, http.StatusOK, template)
}

func deleteTemplate(r *request) error {
	return r.sendNoContent(r.service.Boards.DeleteTemplate(r.ctx, r.caller(), r.path.id))
}

func listTemplates(r *request) error {
	list := func(boards *catalog.Catalog, after string) iter.Seq[*board.Definition] {
		return boards.Templates().List(after)
	}
	templates, next, err := listPage(r, templateListSeed, describeBoard, list)
	if err != nil {
		return err
	}
	return reply(r, http.StatusOK, templateList{Templates: templates, Next: next})
}
