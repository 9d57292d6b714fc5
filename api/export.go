package api

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/sheet"
	"github.com/rungdb/rung/internal/strictjson"
	"github.com/rungdb/rung/query"
)

func exportBoard(r *request) error {
	if err := r.open(r.ctx, r.path.board); err != nil {
		return err
	}
	export, err := r.view.Export(r.ctx, r.query.text(paramBand))
	if err != nil {
		return err
	}
	if err := streamExport(r, export); err != nil {
		export.Close()
		return err
	}
	r.setHeader("Rung-Total", strconv.Itoa(export.Total))
	r.setHeader("Rung-As-Of", r.view.Overall().AsOf.UTC().Format(time.RFC3339Nano))
	r.setHeader("Rung-Stale", strconv.FormatBool(r.view.Overall().Stale))
	if r.view.Global {
		r.setHeader("Rung-Regions", string(r.appendRegions(nil)))
	}
	return nil
}

// streamExport closes the export when the stream ends, unless it fails to begin one.
func streamExport(r *request, export *query.Export) error {
	def := r.view.Def
	ranks := r.query.ranks()
	eachEntry := func(take func(*board.Entry) error) error {
		defer export.Close()
		err := readAhead(export.Entries, take)
		return cmp.Or(err, export.Err)
	}
	format := csvFormat(def, r.view.HasBands(r.ctx))
	switch r.query.text(paramFormat) {
	case "jsonl":
		format = linesFormat(def, slices.Clone(r.query))
	case "parquet":
		return sendParquet(r, func(_ context.Context, take func(entryRow) error) error {
			return eachEntry(func(entry *board.Entry) error { return take(entryRowOf(def, *entry, ranks)) })
		})
	}
	write := func(_ context.Context, to io.Writer) error {
		_, _ = io.WriteString(to, format.header) // The writer is buffered, and repeats an error.
		var row []byte
		return eachEntry(func(entry *board.Entry) error {
			row = format.appendRow(row[:0], entry, ranks)
			_, err := to.Write(row)
			return err
		})
	}
	return sendStream(r, stream{contentType: format.contentType, bufferBytes: readAheadBytes, write: write})
}

// textFormat is a format of exports that has a line for each entry.
type textFormat struct {
	contentType, header string
	appendRow           func(dst []byte, entry *board.Entry, ranks board.Ranks) []byte
}

// csvFormat has a column for each of the board's columns and segments.
func csvFormat(def *board.Definition, withBands bool) textFormat {
	headings := []string{"rank", "member"}
	for column := range def.Width() {
		headings = append(headings, cmp.Or(def.Column(column).Name, "score"))
	}
	headings = append(append(headings, "at"), def.Segments...)
	if withBands {
		headings = append(headings, "band")
	}
	appendRow := func(dst []byte, e *board.Entry, ranks board.Ranks) []byte {
		dst = append(strconv.AppendInt(dst, int64(e.Ranks[ranks]), 10), ',')
		dst = append(sheet.AppendField(dst, e.Member), ',')
		dst = append(def.AppendScores(dst, e.Standing()), ',')
		dst = time.Unix(0, e.Tie).UTC().AppendFormat(dst, time.RFC3339Nano)
		for number := range def.Segments {
			dst = sheet.AppendField(append(dst, ','), e.Segments.Value(number))
		}
		if withBands {
			dst = sheet.AppendField(append(dst, ','), e.Band)
		}
		return append(dst, '\n')
	}
	return textFormat{
		contentType: "text/csv; charset=utf-8",
		header:      strings.Join(headings, ",") + "\n",
		appendRow:   appendRow,
	}
}

func linesFormat(def *board.Definition, asked queryValues) textFormat {
	return textFormat{contentType: linesType, appendRow: func(dst []byte, e *board.Entry, ranks board.Ranks) []byte {
		return asked.formatScores(appendJSONRow(dst, def, e, ranks))
	}}
}

func appendJSONRow(dst []byte, def *board.Definition, e *board.Entry, ranks board.Ranks) []byte {
	dst = append(query.AppendFields(append(dst, '{'), def, e, ranks), `,"at":`...)
	dst = strictjson.AppendTime(dst, time.Unix(0, e.Tie))
	if e.Token != 0 {
		dst = append(board.AppendToken(append(dst, `,"token":"`...), e.Token), '"')
	}
	return append(dst, "}\n"...)
}
