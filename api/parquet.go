package api

import (
	"encoding/binary"
	"io"
	"math"
	"math/bits"
	"strings"

	"github.com/parquet-go/parquet-go"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/fixed"
)

const (
	parquetType = "application/vnd.apache.parquet"
	linesType   = "application/x-ndjson"
	// rowsPerGroup bounds what an export holds in memory.
	rowsPerGroup = 100_000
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

func (d decimal) wide() *wideDecimal {
	_, fraction, _ := strings.Cut(string(d), ".")
	score, err := fixed.Parse(string(d), len(fraction))
	if err != nil {
		return nil
	}
	return new(wideOf(score, len(fraction)))
}

func entryRowOf(def *board.Definition, e board.Entry, ranks board.Ranks) entryRow {
	row := entryRow{int64(e.Ranks[ranks]), e.Member, wideOf(e.Score, int(def.Decimals)), e.Tie / 1000, e.Tie, e.Meta, ""}
	if e.Token != 0 {
		row.Token = string(board.AppendToken(nil, e.Token))
	}
	return row
}

func eventRowOf(e auditEvent) eventRow {
	return eventRow{
		e.Ref, e.Board, e.Member, e.ID, int64(e.At) / 1000, int64(e.Arrival) / 1000, e.Op, e.Operand.wide(), e.Outcome, e.Before.wide(), e.After.wide(),
		e.Key, e.Period, int64(e.RuleVersion), e.Action, e.User, e.Code, e.Voids, string(e.Meta),
	}
}

// writeParquet leaves the footer out if the rows fail, so that the file cannot be opened.
func writeParquet[Row any](to io.Writer, rows func(take func(Row) error) error) error {
	w := parquet.NewGenericWriter[Row](to, parquet.Compression(&parquet.Snappy), parquet.MaxRowsPerRowGroup(rowsPerGroup), parquet.DataPageVersion(1),
		parquet.DefaultEncodingFor(parquet.ByteArray, &parquet.Plain)) // what the oldest readers take
	batch := make([]Row, 0, 1000)
	flush := func() error {
		_, err := w.Write(batch)
		batch = batch[:0]
		return err
	}
	err := rows(func(row Row) error {
		if batch = append(batch, row); len(batch) < cap(batch) {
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
