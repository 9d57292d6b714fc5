package history

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/rungdb/rung/internal/env"
)

// clickHouse speaks the HTTP interface, in SQL that versions from 18.16 on take. Rows travel as
// RowBinary and values in statements as hexadecimal, so no text needs escaping.
type clickHouse struct {
	env            env.Env
	url, database  string
	user, password string
	client         *http.Client
}

func openClickHouse(e env.Env, u *url.URL) (*clickHouse, error) {
	secure, _, err := parseOptions(u, nil)
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{
		DialContext: (&net.Dialer{Timeout: 5 * time.Second}).DialContext, TLSClientConfig: secure,
		TLSHandshakeTimeout: 5 * time.Second, IdleConnTimeout: 2 * time.Second, // the server's is 3 s
	}
	c := &clickHouse{env: e, database: u.Path[1:], user: u.User.Username(), client: &http.Client{Transport: transport}}
	c.password, _ = u.User.Password()
	scheme, port := "http", "8123"
	if secure != nil {
		scheme, port = "https", "8443"
	}
	// Without the wait, an error after the first rows would come with status 200.
	options := url.Values{"database": {c.database}, "wait_end_of_query": {"1"}, "max_query_size": {"16777216"}}
	c.url = scheme + "://" + net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port)) + "/?" + options.Encode()
	return c, nil
}

func bind(statement string, args []value) []byte {
	var text []byte
	for i, part := range strings.Split(statement, "?") {
		text = append(text, part...)
		if i < len(args) {
			if n, ok := args[i].(int64); ok {
				text = fmt.Appendf(text, "%d", n)
			} else {
				text = fmt.Appendf(text, "unhex('%x')", args[i])
			}
		}
	}
	return text
}

// post takes further settings in the form &NAME=VALUE.
func (c *clickHouse) post(ctx context.Context, settings string, body []byte, read func(*bufio.Reader) error) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url+settings, bytes.NewReader(body))
	if err != nil {
		return err
	}
	if c.user != "" {
		req.SetBasicAuth(c.user, c.password)
	}
	res, err := c.client.Do(req)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	if res.StatusCode != http.StatusOK {
		said, _ := io.ReadAll(io.LimitReader(res.Body, 1000))
		return fmt.Errorf("%s: %s", res.Status, bytes.TrimSpace(said))
	}
	if read == nil {
		return nil
	}
	return read(bufio.NewReader(res.Body))
}

func (c *clickHouse) create(ctx context.Context, t table) error {
	return c.exec(ctx, fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (%s) ENGINE = ReplacingMergeTree() ORDER BY (%s)",
		t.name, t.definition("Int64", "String", "String"), t.key()))
}

func (c *clickHouse) exec(ctx context.Context, statement string, args ...value) error {
	return c.post(ctx, "", bind(statement, args), nil)
}

func (c *clickHouse) query(ctx context.Context, statement string, args, into []value, each func() error) error {
	return c.post(ctx, "", bind(statement+" FORMAT RowBinary", args), func(r *bufio.Reader) error {
		for {
			if _, err := r.Peek(1); errors.Is(err, io.EOF) {
				return nil
			}
			for _, to := range into {
				if err := readValue(r, to); err != nil {
					return err
				}
			}
			if err := each(); err != nil {
				return err
			}
		}
	})
}

func readValue(r *bufio.Reader, to value) error {
	if n, ok := to.(*int64); ok {
		return binary.Read(r, binary.LittleEndian, n)
	}
	size, err := binary.ReadUvarint(r)
	if err != nil || size > 16<<20 {
		return errors.Join(errors.New("the answer is not the rows that were asked for"), err)
	}
	data := make([]byte, size)
	_, err = io.ReadFull(r, data)
	if text, ok := to.(*string); ok {
		*text = string(data)
	} else {
		*to.(*[]byte) = data
	}
	return err
}

func (c *clickHouse) insert(ctx context.Context, t table, rows []value) error {
	body := []byte("INSERT INTO " + t.name + " FORMAT RowBinary\n")
	// The server skips blanks after the format's name up to the first line's end, and no further.
	for _, v := range rows {
		switch v := v.(type) {
		case int64:
			body = binary.LittleEndian.AppendUint64(body, uint64(v))
		case string:
			body = append(binary.AppendUvarint(body, uint64(len(v))), v...)
		case []byte:
			body = append(binary.AppendUvarint(body, uint64(len(v))), v...)
		}
	}
	if t.name == eventsTable.name || t.name == progressTable.name {
		return c.post(ctx, "", body, nil) // their rows are never deleted in order to be written again
	}
	settings, err := c.withoutDeduplication(ctx)
	if err != nil {
		return err
	}
	return c.post(ctx, settings, body, nil)
}

// deduplicationOff lists the settings that turn deduplication off. The last overrides the others, on
// servers that have it.
var deduplicationOff = [][2]string{
	{"insert_deduplicate", "0"}, {"async_insert_deduplicate", "0"}, {"deduplicate_insert", "disable"},
}

// withoutDeduplication returns the settings for an insert that must take effect. A replicated table drops
// a block that it has seen before, even if the rows have been deleted since, and so would lose a period
// that is stored again. The server is asked each time, as it refuses a setting that it does not know, and
// may have been upgraded.
func (c *clickHouse) withoutDeduplication(ctx context.Context) (settings string, _ error) {
	var name string
	const statement = "SELECT name FROM system.settings WHERE name LIKE '%deduplicate%'"
	err := c.query(ctx, statement, nil, []value{&name}, func() error {
		for _, setting := range deduplicationOff {
			if setting[0] == name {
				settings += "&" + name + "=" + setting[1]
			}
		}
		return nil
	})
	return settings, err
}

// indexArrivals adds an index by which queries skip the blocks of rows that are too young. A server that
// cannot list such indexes gets none, and reads the arrival column of the journal in question instead.
func (c *clickHouse) indexArrivals(ctx context.Context) error {
	supported, err := c.count(ctx, "system.tables WHERE database = 'system' AND name = 'data_skipping_indices'")
	if err != nil || supported == 0 {
		return err
	}
	const existing = "system.data_skipping_indices WHERE database = ? AND table = 'rung_events' AND name = ?"
	found, err := c.count(ctx, existing, c.database, arrivalIndex)
	if err != nil || found > 0 {
		return err
	}
	const index = arrivalIndex + " arrival TYPE minmax GRANULARITY 1"
	err = c.exec(ctx, "ALTER TABLE rung_events ADD INDEX IF NOT EXISTS "+index)
	if err != nil {
		return err
	}
	return c.exec(ctx, "ALTER TABLE rung_events MATERIALIZE INDEX "+arrivalIndex)
}

func (c *clickHouse) count(ctx context.Context, from string, args ...value) (rows int64, _ error) {
	err := c.query(ctx, "SELECT toInt64(count()) FROM "+from, args, []value{&rows}, func() error { return nil })
	return rows, err
}

// rowsPerDelete is large, because each mutation rewrites every part that it touches.
func (*clickHouse) rowsPerDelete() int64 { return 5_000_000 }

// change waits for a mutation, which runs in the background.
func (c *clickHouse) change(ctx context.Context, t table, set, where string, args ...value) error {
	action := " DELETE"
	if set != "" {
		action = " UPDATE " + set
	}
	err := c.exec(ctx, "ALTER TABLE "+t.name+action+" WHERE "+where, args...)
	for running := int64(1); err == nil && running > 0; {
		if !c.env.Sleep(ctx, 100*time.Millisecond) {
			return ctx.Err()
		}
		const unfinished = "system.mutations WHERE database = ? AND table = ? AND is_done = 0"
		running, err = c.count(ctx, unfinished, c.database, t.name)
	}
	return err
}

// distinct is needed as rows with one key are merged only in the background.
func (*clickHouse) distinct(t table) string { return " LIMIT 1 BY " + t.key() }

func (*clickHouse) scrub(context.Context) error { return nil }

func (c *clickHouse) close() error {
	c.client.CloseIdleConnections()
	return nil
}
