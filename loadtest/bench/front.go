package bench

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rungdb/rung/internal/child"
	"github.com/rungdb/rung/loadtest/load"
)

// FrontCommand is the least that a game server would call in place of Rung: net/http, encoding/json
// and a pool of connections to a sorted set. It checks nothing, and has no keys or metrics.
type FrontCommand struct {
	Valkey, Listen string `arg:""`
}

type frontEntry struct {
	Rank   int64   `json:"rank,omitempty"`
	Member string  `json:"member"`
	Score  float64 `json:"score,omitempty"`
}

type valkeyConn struct {
	net.Conn
	reader *bufio.Reader
	out    []byte
}

func (c *valkeyConn) command(words ...string) {
	c.out = append(strconv.AppendInt(append(c.out, '*'), int64(len(words)), 10), "\r\n"...)
	for _, word := range words {
		c.out = append(
			append(append(strconv.AppendInt(append(c.out, '$'), int64(len(word)), 10), "\r\n"...), word...),
			"\r\n"...)
	}
}

// exchange sends the commands as one pipeline, and returns the texts of all their replies.
func (c *valkeyConn) exchange(commands int) (texts []string, _ error) {
	_, err := c.Write(c.out)
	for c.out = c.out[:0]; commands > 0 && err == nil; commands-- {
		var line string
		if line, err = c.reader.ReadString('\n'); err != nil {
			break
		}
		switch n, _ := strconv.Atoi(strings.TrimSpace(line[1:])); {
		case line[0] == '*':
			commands += n
		case line[0] == ':':
			texts = append(texts, strings.TrimSpace(line[1:]))
		case line[0] == '$' && n >= 0:
			text := make([]byte, n+2)
			_, err = io.ReadFull(c.reader, text)
			texts = append(texts, string(text[:n]))
		default:
			err = errors.New(line)
		}
	}
	return texts, err
}

// Run carries the command out.
func (cmd *FrontCommand) Run(ctx context.Context) error {
	pool := make(chan *valkeyConn, 1024)
	mux := http.NewServeMux()
	route := func(pattern string, serve func(*http.Request, *valkeyConn) ([]frontEntry, error)) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			var c *valkeyConn
			select {
			case c = <-pool:
			default:
				conn, err := net.Dial("tcp", cmd.Valkey)
				c = (&valkeyConn{Conn: conn, reader: bufio.NewReader(conn)})
				if err != nil {
					http.Error(w, err.Error(), http.StatusBadGateway)
					return
				}
			}
			entries, err := serve(r, c)
			if err != nil {
				http.Error(w, errors.Join(err, c.Close()).Error(), http.StatusBadGateway)
				return
			}
			pool <- c
			body, _ := json.Marshal(entries) // its scores are finite
			w.Header().Set("Content-Length", strconv.Itoa(len(body)))
			_, _ = w.Write(body) // the client has gone
		})
	}
	route("GET /v1/boards/{board}/members/{member}", func(r *http.Request, c *valkeyConn) ([]frontEntry, error) {
		return frontRanks(c, []string{r.PathValue("member")})
	})
	route("POST /v1/boards/{board}/lookup", func(r *http.Request, c *valkeyConn) ([]frontEntry, error) {
		var body struct{ Members []string }
		if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
			return nil, err
		}
		return frontRanks(c, body.Members)
	})
	route("GET /v1/boards/{board}/top", frontTop)
	route("POST /v1/boards/{board}/scores", frontAdds)
	server := &http.Server{Addr: cmd.Listen, Handler: mux, ReadHeaderTimeout: time.Minute}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	return server.ListenAndServe()
}

func frontRanks(c *valkeyConn, members []string) (entries []frontEntry, _ error) {
	for _, member := range members {
		c.command("ZREVRANK", "b", member)
	}
	texts, err := c.exchange(len(members))
	for i, text := range texts {
		rank, _ := strconv.ParseInt(text, 10, 64)
		entries = append(entries, frontEntry{Rank: rank + 1, Member: members[i]})
	}
	return entries, err
}

func frontTop(r *http.Request, c *valkeyConn) (entries []frontEntry, _ error) {
	query := r.URL.Query()
	offset, _ := strconv.Atoi(query.Get("offset"))
	limit, _ := strconv.Atoi(query.Get("limit"))
	c.command("ZREVRANGE", "b", strconv.Itoa(offset), strconv.Itoa(offset+limit-1), "WITHSCORES")
	texts, err := c.exchange(1)
	for ; len(texts) >= 2; texts = texts[2:] {
		score, _ := strconv.ParseFloat(texts[1], 64)
		entries = append(entries, frontEntry{int64(offset + len(entries) + 1), texts[0], score})
	}
	return entries, err
}

func frontAdds(r *http.Request, c *valkeyConn) (entries []frontEntry, _ error) {
	var events []struct {
		Member string
		Add    json.Number
	}
	if err := json.NewDecoder(r.Body).Decode(&events); err != nil {
		return nil, err
	}
	for _, e := range events {
		c.command("ZINCRBY", "b", e.Add.String(), e.Member)
	}
	texts, err := c.exchange(len(events))
	for i, text := range texts {
		score, _ := strconv.ParseFloat(text, 64)
		entries = append(entries, frontEntry{Member: events[i].Member, Score: score})
	}
	return entries, err
}

// startFront puts a front before a sorted set that has been filled. The two targets share its scores.
func startFront(ctx context.Context, valkey *load.Target) (*load.Target, error) {
	t := &load.Target{
		Name:       "behind HTTP",
		Processes:  slices.Clone(valkey.Processes),
		Population: valkey.Population,
		Model:      valkey.Model,
	}
	return t, startOwnServer(ctx, t, "front", valkey.Protocol.(load.ValkeyProtocol).Address)
}

// startOwnServer runs a command of this program that serves HTTP, and adds it to a target.
func startOwnServer(ctx context.Context, t *load.Target, command ...string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	port, err := child.FreePort()
	if err != nil {
		return err
	}
	address := fmt.Sprint("127.0.0.1:", port)
	process, err := child.Start(slices.Concat([]string{self}, command, []string{address})...)
	if err != nil {
		return err
	}
	t.Processes = append(t.Processes, process)
	if t.Protocol, err = load.NewRungProtocol("http://"+address, ""); err == nil {
		err = process.Await(ctx, func() bool {
			conn, err := t.Protocol.Dial(ctx)
			return err == nil && conn.Close() == nil
		})
	}
	if err != nil {
		process.Kill()
	}
	return err
}
