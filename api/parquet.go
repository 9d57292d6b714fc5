package api

import (
	"context"
	"encoding/binary"
	"io"
	"math"
	"math/bits"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/parquet-go/parquet-go"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/fixed"
	"github.com/rungdb/rung/memory"
)

const (
	parquetType = "application/vnd.apache.parquet"
	linesType   = "application/x-ndjson"
	// rowsPerBatch are passed to the writer at once.
	rowsPerBatch = 200
	// parquetPageBytes is buffered for each column, and parquetWriterBytes covers those of all columns.
	parquetPageBytes   = 64 * memory.KiB
	parquetWriterBytes = 2 * memory.MiB
)

// wideDecimal is DECIMAL(28, 9), which holds every score of every board.
type wideDecimal = [12]byte

// Times are in microseconds, as Spark and Hive read no finer ones.
type entryRow struct {
	Rank    int64       `parquet:"rank"`
	Member  string      `parquet:"member,optional"`
	Score   wideDecimal `parquet:"score,decimal(9:28)"`
	At      int64       `parquet:"at,timestamp(microsecond)"`
	AtNanos int64       `parquet:"at_nanos"`
	Meta    string      `parquet:"meta,optional"`
	Token   string      `parquet:"token,optional"`
	// These are JSON, which every reader takes as text.
	Scores   string `parquet:"scores,optional"`
	Segments string `parquet:"segments,optional"`
	Profile  string `parquet:"profile,optional"`
	Band     string `parquet:"band,optional,dict"`
}

type eventRow struct {
	Ref         string       `parquet:"ref"`
	Board       string       `parquet:"board,optional,dict"`
	Member      string       `parquet:"member"`
	ID          string       `parquet:"id,optional"`
	At          int64        `parquet:"at,timestamp(microsecond)"`
	Arrival     int64        `parquet:"arrival,timestamp(microsecond)"`
	Op          string       `parquet:"op,dict"`
	Operand     *wideDecimal `parquet:"operand,decimal(9:28)"`
	Outcome     string       `parquet:"outcome,dict"`
	Before      *wideDecimal `parquet:"before,decimal(9:28)"`
	After       *wideDecimal `parquet:"after,decimal(9:28)"`
	Key         string       `parquet:"key,optional,dict"`
	Period      string       `parquet:"period,optional,dict"`
	RuleVersion int64        `parquet:"rule_version"`
	Action      string       `parquet:"action,optional,dict"`
	User        string       `parquet:"user,optional"`
	Code        string       `parquet:"code,optional,dict"`
	Voids       string       `parquet:"voids,optional"`
	Meta        string       `parquet:"meta,optional"`
	// These are JSON.
	Operands     string `parquet:"operands,optional"`
	BeforeScores string `parquet:"before_scores,optional"`
	AfterScores  string `parquet:"after_scores,optional"`
	Segments     string `parquet:"segments,optional"`
}

func wideOf(score int64, decimals int) (w wideDecimal) {
	hi, lo := bits.Mul64(uint64(score), uint64(math.Pow10(fixed.MaxDecimals-decimals)))
	if score < 0 {
		hi -= uint64(math.Pow10(fixed.MaxDecimals - decimals))
	}
	binary.BigEndian.PutUint32(w[:], uint32(hi))
	binary.BigEndian.PutUint64(w[4:], lo)
	return w
}

func wideOfText(d decimal) *wideDecimal {
	_, fraction, _ := strings.Cut(string(d), ".")
	score, err := fixed.Parse(string(d), len(fraction))
	if err != nil {
		return nil
	}
	return new(wideOf(score, len(fraction)))
}

func jsonUnlessEmpty[T []decimal | map[string]string](values T) string {
	if len(values) == 0 {
		return ""
	}
	text, _ := json.Marshal(values, json.Deterministic(true)) // Scores and segments have been checked.
	return string(text)
}

func entryRowOf(def *board.Definition, e board.Entry, ranks board.Ranks) entryRow {
	row := entryRow{
		Rank: int64(e.Ranks[ranks]), Member: e.Member, Score: wideOf(e.Score, def.Decimals),
		At: e.Tie / 1000, AtNanos: e.Tie, Meta: e.Meta, Profile: e.Profile, Band: e.Band,
		Scores: jsonUnlessEmpty(describeRow(def.Columns, e.Standing())),
	}
	if e.Segments != "" {
		row.Segments = jsonUnlessEmpty(def.NameSegments(e.Segments))
	}
	if e.Token != 0 {
		row.Token = string(board.AppendToken(nil, e.Token))
	}
	return row
}

func eventRowOf(e auditEvent) eventRow {
	return eventRow{
		Ref: e.Ref, Board: e.Board, Member: e.Member, ID: e.ID,
		At: int64(e.At) / 1000, Arrival: int64(e.Arrival) / 1000, Op: e.Op, Outcome: e.Outcome,
		Operand: wideOfText(e.Operand), Before: wideOfText(e.Before), After: wideOfText(e.After),
		Key: e.Key, Period: e.Period, RuleVersion: int64(e.RuleVersion), Action: e.Action, User: e.User,
		Code: string(e.Code), Voids: e.Voids, Meta: string(e.Meta),
		Operands: jsonUnlessEmpty(e.Operands), BeforeScores: jsonUnlessEmpty(e.BeforeScores),
		AfterScores: jsonUnlessEmpty(e.AfterScores), Segments: jsonUnlessEmpty(e.Segments),
	}
}

// sendParquet streams rows as a Parquet file. A row group is held whole, so its size follows the memory limit.
func sendParquet[Row any](r *request, rows func(ctx context.Context, take func(Row) error) error) error {
	groupBytes := min(r.server.cfg.Memory.Limit()/512, 32*memory.MiB)
	write := func(ctx context.Context, to io.Writer) error {
		return writeParquet(to, groupBytes, func(take func(Row) error) error { return rows(ctx, take) })
	}
	bufferBytes := readAheadBytes + groupBytes + parquetWriterBytes
	return sendStream(r, stream{contentType: parquetType, bufferBytes: bufferBytes, write: write})
}

// writeParquet leaves the footer out if the rows fail, so that the file cannot be opened.
func writeParquet[Row any](to io.Writer, groupBytes int64, rows func(take func(Row) error) error) error {
	w := parquet.NewGenericWriter[Row](to,
		parquet.Compression(&parquet.Snappy), parquet.PageBufferSize(parquetPageBytes),
		// These two are what the oldest readers take.
		parquet.DataPageVersion(1), parquet.DefaultEncodingFor(parquet.ByteArray, &parquet.Plain))
	batch := make([]Row, 0, rowsPerBatch)
	var groupStart int64
	flush := func() error {
		_, err := w.Write(batch)
		batch = batch[:0]
		if err == nil && w.Size()-groupStart >= groupBytes {
			err = w.Flush()
			groupStart = w.Size()
		}
		return err
	}
	err := rows(func(row Row) error {
		batch = append(batch, row)
		if len(batch) < cap(batch) {
			return nil
		}
		return flush()
	})
	if err == nil {
		err = flush()
	}
	if err != nil {
		return err
	}
	return w.Close()
}
