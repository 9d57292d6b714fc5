package drill

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"

	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/internal/child"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/loadtest/load"
)

const (
	floodBatchEvents = 1000
	floodConnections = 4
	// A load ends after maxRefusedRequests. It goes on past the first, as refusing must not take memory either.
	maxRefusedRequests = 20
)

// limitedNode is a rungd whose only budget is --memory-limit. It has an API key, so that callers can also be without.
//
// It does not use the Go client, which would give every event an id and retry refusals.
type limitedNode struct {
	process *child.Node
	command []string
	dir     string
	key     string
	http    *http.Client
	scale   float64
	// earlierPeak is the highest peak of the processes that ran before the last restart.
	earlierPeak int
	// held are connections that stay open, and unread, until the node is closed.
	held []net.Conn
}

func startLimitedNode(ctx context.Context, c *load.Settings, limitBytes int, scale float64) (*limitedNode, error) {
	program, err := c.Program()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(c.Dir, "rung-load-")
	if err != nil {
		return nil, err
	}
	keysFile := filepath.Join(dir, "keys")
	n := &limitedNode{
		command: []string{
			program, "--listen", "127.0.0.1:0", "--data", filepath.Join(dir, "data"),
			"--keys-file", keysFile, "--memory-limit", strconv.Itoa(limitBytes),
		},
		dir: dir,
		key: rand.Text(),
		http: &http.Client{
			Timeout:   load.RequestTimeout,
			Transport: &http.Transport{MaxIdleConnsPerHost: floodConnections},
		},
		scale: scale,
	}
	err = os.WriteFile(keysFile, []byte("admin "+n.key+" load\n"), 0o600)
	if err == nil {
		err = n.start(ctx)
	}
	if err != nil {
		n.Close()
		return nil, err
	}
	return n, nil
}

func (n *limitedNode) start(ctx context.Context) error {
	process, err := child.StartNode(ctx, n.command...)
	if err != nil {
		return err
	}
	n.process = process
	return process.AwaitReady(ctx)
}

// Restart is kill -9 and a start on the same data.
func (n *limitedNode) Restart(ctx context.Context) error {
	peak, err := n.peakResident()
	if err != nil {
		return err
	}
	n.earlierPeak = peak
	n.process.Kill()
	return n.start(ctx)
}

// peakResident is the highest VmHWM of all the node's processes so far.
func (n *limitedNode) peakResident() (int, error) {
	peak, err := n.process.PeakResident()
	if err != nil {
		return n.earlierPeak, fmt.Errorf("cannot read the node's peak memory: %w\n%s", err, n.process.Log())
	}
	return max(peak, n.earlierPeak), nil
}

func (n *limitedNode) Close() {
	if n.process != nil {
		n.process.Kill()
	}
	for _, conn := range n.held {
		_ = conn.Close() // the other end is gone
	}
	if err := os.RemoveAll(n.dir); err != nil {
		load.Status("%v", err)
	}
}

// scaled shrinks a count by --scale.
func (n *limitedNode) scaled(full int) int { return max(1, int(float64(full)*n.scale)) }

// call makes a request with the key. An answer other than 2xx is returned as a *client.Error.
func (n *limitedNode) call(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, n.process.URL+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+n.key)
	res, err := n.http.Do(req)
	if err != nil {
		return nil, err
	}
	defer res.Body.Close()
	if err := refusalOf(res); err != nil {
		return nil, fmt.Errorf("%s %s: %w", method, path, err)
	}
	return io.ReadAll(res.Body)
}

// refusalOf returns nil for a 2xx answer, and leaves its body unread.
func refusalOf(res *http.Response) error {
	if res.StatusCode < http.StatusMultipleChoices {
		return nil
	}
	refusal := new(client.Error)
	if err := json.UnmarshalRead(res.Body, refusal); err != nil {
		return fmt.Errorf("%s: %w", res.Status, err)
	}
	return fmt.Errorf("%d %s: %w", res.StatusCode, refusal.Code, refusal)
}

// hold sends a GET on a new connection and reads the answer's headers. The connection then stays open and unread.
// With an empty key the caller is anonymous.
func (n *limitedNode) hold(ctx context.Context, path, key string) error {
	ctx, cancel := context.WithTimeout(ctx, load.RequestTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, n.process.URL+path, nil)
	if err != nil {
		return err
	}
	if key != "" {
		req.Header.Set("Authorization", "Bearer "+key)
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", req.URL.Host)
	if err != nil {
		return err
	}
	n.held = append(n.held, conn)
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	// A small receive buffer keeps the kernel from taking much of the answer off the node's hands.
	if err := conn.(*net.TCPConn).SetReadBuffer(4 << 10); err != nil {
		return err
	}
	if err := req.Write(conn); err != nil {
		return err
	}
	res, err := http.ReadResponse(bufio.NewReader(conn), req) //nolint:bodyclose // closing would read the body
	if err != nil {
		return fmt.Errorf("GET %s was not answered: %w", path, errors.Join(ctx.Err(), err))
	}
	return refusalOf(res)
}

// admissions counts what a node took, and what it refused for lack of room.
type admissions struct {
	taken           int
	refusedByCode   map[string]int
	refusedRequests int
}

// record counts items that shared an outcome. It returns any error that is not a refusal for lack of room.
func (a *admissions) record(items int, outcome error) error {
	if outcome == nil {
		a.taken += items
		return nil
	}
	refusal, ok := errors.AsType[*client.Error](outcome)
	if !ok || !slices.Contains(noRoomCodes, problem.Code(refusal.Code)) {
		return outcome
	}
	if a.refusedByCode == nil {
		a.refusedByCode = map[string]int{}
	}
	a.refusedByCode[refusal.Code] += items
	return nil
}

var noRoomCodes = []problem.Code{problem.MemoryFull, problem.IDsFull, problem.Busy}

// recordBatch counts the answer to an array of events.
func (a *admissions) recordBatch(events int, results []client.Result, requestErr error) error {
	takenBefore := a.taken
	if requestErr != nil {
		if err := a.record(events, requestErr); err != nil {
			return err
		}
	}
	for _, result := range results {
		if err := a.record(1, result.Err()); err != nil {
			return fmt.Errorf("the event for %s was %s: %w", result.Member, result.Outcome, err)
		}
	}
	if a.taken-takenBefore < events {
		a.refusedRequests++
	}
	return nil
}

// describe reads like "5,000 events taken, 20 busy".
func (a *admissions) describe(noun string) string {
	parts := []string{load.Count(float64(a.taken)) + " " + noun + " taken"}
	for _, code := range slices.Sorted(maps.Keys(a.refusedByCode)) {
		parts = append(parts, load.Count(float64(a.refusedByCode[code]))+" "+code)
	}
	return strings.Join(parts, ", ")
}

// eventMaker returns the JSON of a load's i-th event.
type eventMaker func(i int) string

// post sends the events from first up to end as one array.
func (n *limitedNode) post(ctx context.Context, path string, first, end int, e eventMaker) ([]client.Result, error) {
	events := make([]string, 0, end-first)
	for i := first; i < end; i++ {
		events = append(events, e(i))
	}
	body, err := n.call(ctx, http.MethodPost, path, []byte("["+strings.Join(events, ",")+"]"))
	if err != nil {
		return nil, err
	}
	var answer struct {
		Results []client.Result `json:"results"`
	}
	if err := json.Unmarshal(body, &answer); err != nil {
		return nil, err
	}
	if len(answer.Results) != len(events) {
		return nil, fmt.Errorf("%d events got %d results", len(events), len(answer.Results))
	}
	return answer.Results, nil
}

// flood sends events to the load's board until all are sent or the node keeps refusing them, and counts them in a.
func (n *limitedNode) flood(ctx context.Context, a *admissions, events int, event eventMaker) error {
	var mu sync.Mutex
	refusing := func() bool {
		mu.Lock()
		defer mu.Unlock()
		return a.refusedRequests >= maxRefusedRequests
	}
	group, sending := errgroup.WithContext(ctx)
	group.SetLimit(floodConnections)
	for first := 0; first < events && sending.Err() == nil && !refusing(); first += floodBatchEvents {
		end := min(first+floodBatchEvents, events)
		group.Go(func() error {
			results, err := n.post(sending, limitBoard+"/scores", first, end, event)
			mu.Lock()
			defer mu.Unlock()
			return a.recordBatch(end-first, results, err)
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}
