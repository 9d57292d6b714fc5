package api

import (
	"cmp"
	"fmt"
	"iter"
	"net/http"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
)

func listDeletedBoards(r *request) ([]listedBoard, string, error) {
	describe := func(def *board.Definition) listedBoard {
		return listedBoard{
			BoardDefinition: describeBoard(def),
			DeletedAt:       new(instant(def.DeletedAt)),
			KeptUntil:       new(instant(def.DeletedAt + int64(r.service.Boards.KeepDeleted))),
		}
	}
	return listPage(r, trashListSeed, describe,
		func(boards *catalog.Catalog, after string) iter.Seq[*board.Definition] {
			return boards.Trash().List(r.query.text(paramPrefix), after)
		})
}

type undeleteRequest struct {
	As string `json:"as,omitempty" doc:"Another name, as the old one may have been used again."`
}

func undeleteBoard(r *request) error {
	body, err := decodeBody[undeleteRequest](r)
	if err != nil {
		return err
	}
	name := cmp.Or(body.As, r.path.board)
	if err := cmp.Or(board.CheckName(name), checkScope(r.scope(), name)); err != nil {
		return fmt.Errorf("as: %w", err)
	}
	def, err := r.service.Boards.Undelete(r.ctx, r.caller(), r.path.board, name)
	if err != nil {
		return err
	}
	return replyWithBoard(r, http.StatusOK, def)
}

func restoreBoard(r *request) error {
	record, err := readBody(r)
	if err != nil {
		return err
	}
	return r.sendNoContent(r.service.Operations.BoardRestorer.Restore(r.ctx, record, r.caller().KeyName))
}
