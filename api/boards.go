package api

import (
	"cmp"
	"fmt"
	"iter"
	"net/http"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
)

func putBoard(r *request) error {
	body, err := decodeBody[definition](r)
	if err != nil {
		return err
	}
	rules, err := body.rules(r.path.board)
	if err != nil {
		return err
	}
	change := catalog.Define{Rules: rules, IfMatch: r.header("If-Match"), IfNoneMatch: r.header("If-None-Match")}
	var result catalog.Result
	if r.query.flag(paramDryRun) {
		result, err = r.service.Boards.Check(r.ctx, change)
	} else {
		result, err = r.service.Boards.Define(r.ctx, r.caller(), change)
	}
	if err != nil {
		return err
	}
	return replyWithBoard(r, createdOrOK(result), result.Definition)
}

func replyWithBoard(r *request, status int, def *board.Definition) error {
	if !r.query.flag(paramDryRun) {
		r.setHeader("ETag", catalog.Tag(def))
	}
	return reply(r, status, describeBoard(def))
}

type renameRequest struct {
	To string `json:"to" doc:"The new name. The old one is then that of a deleted board."`
}

func renameBoard(r *request) error {
	body, err := decodeBody[renameRequest](r)
	if err != nil {
		return err
	}
	if err := cmp.Or(board.CheckName(body.To), checkScope(r.scope(), body.To)); err != nil {
		return fmt.Errorf("to: %w", err)
	}
	def, err := r.service.Boards.Rename(r.ctx, r.caller(), r.path.board, body.To)
	if err != nil {
		return err
	}
	return replyWithBoard(r, http.StatusOK, def)
}

func createdOrOK(result catalog.Result) int {
	if result.Created {
		return http.StatusCreated
	}
	return http.StatusOK
}

// readCatalog returns the definitions to answer from, and says in a header if they are stale.
func readCatalog(r *request) (boards *catalog.Catalog, err error) {
	boards, r.view.Freshness, err = r.service.Boards.Read()
	r.noteStale()
	return boards, err
}

func getBoard(r *request) error {
	boards, err := readCatalog(r)
	if err != nil {
		return err
	}
	def, err := boards.Find(board.KindBoard, r.path.board)
	if err != nil {
		return err
	}
	return replyWithBoard(r, http.StatusOK, def)
}

func deleteBoard(r *request) error {
	if r.query.flag(paramPurge) {
		return r.sendNoContent(r.service.Boards.Purge(r.ctx, r.caller(), r.path.board))
	}
	return r.sendNoContent(r.service.Boards.Delete(r.ctx, r.caller(), board.KindBoard, r.path.board))
}

type replaceRequest struct {
	With string `json:"with" doc:"The board whose scores are taken. It is deleted."`
}

func replaceBoard(r *request) error {
	body, err := decodeBody[replaceRequest](r)
	if err != nil {
		return err
	}
	if err := cmp.Or(board.CheckName(body.With), checkScope(r.scope(), body.With)); err != nil {
		return fmt.Errorf("with: %w", err)
	}
	return r.sendNoContent(r.service.Boards.Replace(r.ctx, r.caller(), r.path.board, body.With))
}

type boardList struct {
	Boards []listedBoard `json:"boards"`
	Next   string        `json:"next,omitempty" doc:"The cursor of the next page, while more follow."`
}

// BoardDefinition is exported only so that its fields are seen through embedding.
type BoardDefinition = definition

type listedBoard struct {
	BoardDefinition
	DeletedAt *instant `json:"deletedAt,omitempty" doc:"With deleted=true."`
	KeptUntil *instant `json:"keptUntil,omitempty" doc:"With deleted=true, unless its memory is needed before."`
}

func listBoards(r *request) (err error) {
	var list boardList
	if r.query.flag(paramDeleted) {
		list.Boards, list.Next, err = listDeletedBoards(r)
	} else {
		describe := func(def *board.Definition) listedBoard { return listedBoard{BoardDefinition: describeBoard(def)} }
		list.Boards, list.Next, err = listDefinitions(r, board.KindBoard, boardListSeed, describe)
	}
	if err != nil {
		return err
	}
	return reply(r, http.StatusOK, list)
}

// listDefinitions returns a page of boards or of counters, and the cursor of the next page if there is one.
func listDefinitions[T any](
	r *request, kind board.Kind, seed uint64, describe func(*board.Definition) T,
) (page []T, next string, _ error) {
	return listPage(r, seed, describe, func(boards *catalog.Catalog, after string) iter.Seq[*board.Definition] {
		return boards.List(kind, r.query.text(paramPrefix), after)
	})
}

// listPage returns a page of any list of definitions by name.
func listPage[T any](
	r *request, seed uint64, describe func(*board.Definition) T,
	list func(boards *catalog.Catalog, after string) iter.Seq[*board.Definition],
) (page []T, next string, _ error) {
	last, err := r.query.after(seed)
	if err != nil {
		return nil, "", err
	}
	boards, err := readCatalog(r)
	if err != nil {
		return nil, "", err
	}
	for def := range list(boards, last) {
		if !r.scope().Allows(def.Name) {
			continue
		}
		if len(page) == r.query.number(paramListLimit) {
			return page, nameCursor(last, seed), nil
		}
		page = append(page, describe(def))
		last = def.Name
		if def.DeletedAt != 0 {
			last = catalog.PlaceInTrash(def)
		}
	}
	return page, "", nil
}
