package load

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/internal/child"
)

// RungProtocol is HTTP/1.1 on a kept connection.
type RungProtocol struct {
	urls    []*url.URL // Connections go to each in turn
	dialed  atomic.Uint64
	Client  *client.Client
	Board   string
	Path    string // of the board
	Headers string
	// at, unless empty, is the time of every event.
	At string
	// period, unless empty, is the one whose ranks are read.
	Period string
}

// StartRung starts a node of its own, with the default settings.
func (c *Settings) StartRung(ctx context.Context) (*Target, error) { return c.StartRungWith(ctx, nil) }

// StartRungWith defines the board first, if it is given.
func (c *Settings) StartRungWith(ctx context.Context, def *client.Board, args ...string) (_ *Target, err error) {
	program, err := c.Program()
	if err != nil {
		return nil, err
	}
	t := &Target{Name: "rung"}
	if t.Dir, err = os.MkdirTemp(c.Dir, "rung-load-"); err != nil {
		return nil, err
	}
	node, err := child.StartNode(ctx, append([]string{program, "--listen", "127.0.0.1:0", "--data", t.Dir}, args...)...)
	if err == nil {
		t.Processes = append(t.Processes, node.Process)
		err = node.AwaitReady(ctx)
	}
	if err == nil {
		t.Protocol, err = NewRungProtocol(node.URL, "")
	}
	if err == nil && def != nil {
		b := *def
		b.Name = t.Rung().Board
		_, _, err = t.Rung().Client.Define(ctx, b)
	}
	if err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// Restart is kill -9 and a start on the same address and data. It returns when the node is ready.
func (t *Target) Restart(ctx context.Context, c *Settings, args ...string) error {
	program, err := c.Program()
	if err != nil {
		return err
	}
	t.Processes[0].Kill()
	node, err := child.StartNode(
		ctx,
		append([]string{program, "--listen", t.Rung().urls[0].Host, "--data", t.Dir}, args...)...)
	if err != nil {
		return err
	}
	t.Processes[0] = node.Process
	return node.AwaitReady(ctx)
}

// Rung is for a target that is one.
func (t *Target) Rung() *RungProtocol { return t.Protocol.(*RungProtocol) }

// Metric sums the series of one name.
func (p *RungProtocol) Metric(ctx context.Context, name string) (sum float64, _ error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, p.urls[0].String()+"/metrics", nil)
	if err != nil {
		return 0, err
	}
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, err
	}
	defer res.Body.Close()
	lines := bufio.NewScanner(res.Body)
	for lines.Scan() {
		if line := lines.Text(); strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{") {
			value, _ := strconv.ParseFloat(line[strings.LastIndexByte(line, ' ')+1:], 64)
			sum += value
		}
	}
	return sum, lines.Err()
}

// UseRung works on a new board of a running node, and deletes it afterwards.
func UseRung(address, key string) (*Target, error) {
	p, err := NewRungProtocol(address, key)
	if err != nil {
		return nil, err
	}
	return &Target{Name: "rung", Protocol: p, Cleanup: func() {
		if err := p.Client.Trash().Purge(context.Background(), p.Board); errors.As(err, new(*client.Error)) &&
			!client.IsNotFound(err) {
			fmt.Fprintf(os.Stderr, "board %s is left on the node: %v\n", p.Board, err)
		}
	}}, nil
}

// NewRungProtocol talks to the node at an address.
func NewRungProtocol(address, key string) (*RungProtocol, error) {
	c, err := client.New(client.Config{URL: address, Key: key})
	if err != nil {
		return nil, err
	}
	p := &RungProtocol{Client: c}
	for one := range strings.SplitSeq(address, ",") {
		u, err := url.Parse(strings.TrimSpace(one))
		if err != nil {
			return nil, err
		}
		p.urls = append(p.urls, u)
	}
	p.UseBoard("load-" + strings.ToLower(rand.Text()[:8]))
	p.Headers = " HTTP/1.1\r\nHost: " + p.urls[0].Host + "\r\n"
	if key != "" {
		p.Headers += "Authorization: Bearer " + strings.TrimSpace(key) + "\r\n"
	}
	return p, nil
}

// UseBoard sends the later requests to a board.
func (p *RungProtocol) UseBoard(name string) {
	p.Board = name
	p.Path = strings.TrimRight(p.urls[0].EscapedPath(), "/") + "/v1/boards/" + name
}

// Dial opens one connection.
func (p *RungProtocol) Dial(ctx context.Context) (net.Conn, error) {
	u := p.urls[p.dialed.Add(1)%uint64(len(p.urls))]
	address := net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), u.Scheme))
	if u.Scheme == "https" {
		return new(tls.Dialer).DialContext(ctx, "tcp", address)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

func (p *RungProtocol) encode(dst []byte, o *op) []byte {
	switch {
	case o.kind == KindTop:
		dst = strconv.AppendInt(p.begin(dst, "GET ", "/top?limit="), int64(cmp.Or(o.top, topSize)), 10)
	case o.kind == KindPage:
		dst = fmt.Appendf(p.begin(dst, "GET ", "/top"), "?limit=%d&offset=%d", pageSize, o.offset)
	case o.kind == KindAround:
		dst = append(AppendID(p.begin(dst, "GET ", "/members/"), o.members[0]), "/around"...)
	case o.kind == KindRank && len(o.members) == 1:
		dst = AppendID(p.begin(dst, "GET ", "/members/"), o.members[0])
		if p.Period != "" {
			dst = append(append(dst, "?period="...), p.Period...)
		}
	case o.kind == KindRank:
		return p.post(dst, "/lookup", o, appendLookup)
	default:
		return p.post(dst, "/scores", o, p.appendEvents)
	}
	return append(append(dst, p.Headers...), "\r\n"...)
}

func (p *RungProtocol) begin(dst []byte, method, path string) []byte {
	return append(append(append(dst, method...), p.Path...), path...)
}

func (p *RungProtocol) post(dst []byte, path string, o *op, appendBody func([]byte, *op) []byte) []byte {
	const room = "Content-Length:         \r\n\r\n"
	dst = append(append(p.begin(dst, "POST ", path), p.Headers...), room...)
	start := len(dst)
	dst = appendBody(dst, o)
	length := strconv.Itoa(len(dst) - start)
	copy(dst[start-len("\r\n\r\n")-len(length):], length)
	return dst
}

func appendLookup(dst []byte, o *op) []byte {
	dst = append(dst, `{"members":[`...)
	for _, member := range o.members {
		dst = append(AppendID(append(dst, '"'), member), `",`...)
	}
	return append(dst[:len(dst)-1], "]}"...)
}

func (p *RungProtocol) appendEvents(dst []byte, o *op) []byte {
	dst = append(dst, '[')
	for i, member := range o.members {
		dst = append(AppendID(append(dst, `{"member":"`...), member), `","`...)
		dst = strconv.AppendInt(append(append(dst, KindNames[o.kind]...), `":`...), o.amounts[i], 10)
		if o.id != "" {
			dst = append(strconv.AppendInt(append(append(dst, `,"id":"`...), o.id...), int64(i), 36), '"')
		}
		if p.At != "" {
			dst = append(append(dst, `,"at":`...), p.At...)
		}
		dst = append(dst, "},"...)
	}
	return append(dst[:len(dst)-1], ']')
}

func (*RungProtocol) await(r *bufio.Reader, _ *op) error {
	const lengthHeader = "content-length:"
	line, err := r.ReadSlice('\n')
	if err != nil || len(line) < len("HTTP/1.1 200") {
		return fmt.Errorf("no answer: %q: %w", line, err)
	}
	status, _ := strconv.Atoi(string(line[9:12]))
	length := -1
	for len(line) > len("\r\n") {
		if line, err = r.ReadSlice('\n'); err != nil {
			return err
		}
		if len(line) > len(lengthHeader) && bytes.EqualFold(line[:len(lengthHeader)], []byte(lengthHeader)) {
			length, _ = strconv.Atoi(string(bytes.TrimSpace(line[len(lengthHeader):])))
		}
	}
	if length < 0 {
		return fmt.Errorf("status %d came without a Content-Length; aim at the node itself", status)
	}
	if status != 200 && status != 429 {
		body, _ := r.Peek(min(length, 300))
		return fmt.Errorf("status %d: %s", status, body)
	}
	if _, err := r.Discard(length); err != nil || status == 200 {
		return err
	}
	return errOverloaded
}

func (p *RungProtocol) scores(ctx context.Context, each func(id string, score int64) error) error {
	export, err := p.Client.Export(ctx, p.Board, "csv", client.Query{Strong: true})
	if err != nil {
		return err
	}
	defer export.Close()
	rows := csv.NewReader(export)
	rows.ReuseRecord = true
	if _, err := rows.Read(); err != nil {
		return err
	}
	for {
		row, err := rows.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		score, err := strconv.ParseInt(row[2], 10, 64)
		if err := errors.Join(err, each(row[1], score)); err != nil {
			return err
		}
	}
}
