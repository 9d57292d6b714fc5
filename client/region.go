package client

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// Cluster is a region as one node sees it.
type Cluster struct {
	Region string `json:"region"`
	Nodes  []struct {
		Name    string `json:"name"`
		Zone    string `json:"zone"`
		Address string `json:"address"`
		Journal bool   `json:"journal"`
		State   string `json:"state"`
		// ClockOffset is how many seconds the node's clock is ahead of the region's time. It is nil if the node
		// does not answer.
		ClockOffset *float64 `json:"clockOffsetSeconds"`
	} `json:"nodes"`
	Shards []struct {
		ID       int      `json:"id"`
		Owner    string   `json:"owner"`
		Standbys []string `json:"standbys"`
		Lag      uint64   `json:"lag"`
		MovingTo string   `json:"movingTo"`
	} `json:"shards"`
	// WriteFault says why writes through the node fail, while they do.
	WriteFault string `json:"writeFault,omitzero"`
	// History is the kind of history database.
	History string `json:"history"`
	Peers   []struct {
		Region string    `json:"region"`
		State  string    `json:"state"`
		AsOf   time.Time `json:"asOf,omitzero"`
		Lag    float64   `json:"lagSeconds"`
		Fault  string    `json:"fault"`
	} `json:"peers"`
	Conflicts []struct {
		Board  string `json:"board"`
		Region string `json:"region"`
		Detail string `json:"detail"`
	} `json:"conflicts"`
}

// Cluster returns the nodes, and the owner and standbys of each shard.
func (c *Client) Cluster(ctx context.Context) (Cluster, error) {
	return get[Cluster](ctx, c, "/v1/cluster", nil)
}

// Sums summarize a copy of a shard, so that copies can be compared.
type Sums struct {
	Count    uint64 `json:"count"`
	ScoreSum string `json:"scoreSum"`
	Checksum string `json:"checksum"`
}

// Verdict compares the copies of a shard with its journal.
type Verdict struct {
	Name   string `json:"name"`
	Copies []struct {
		Node    string `json:"node"`
		Found   Sums   `json:"found"`
		Journal Sums   `json:"journal"`
		Rebuilt bool   `json:"rebuilt"`
	} `json:"copies"`
}

// Catalog stands for the catalog of boards where a shard is asked for.
const Catalog = -1

// Verify checks every copy of a shard, and has any that differs rebuilt.
func (c *Client) Verify(ctx context.Context, shard int) (Verdict, error) {
	r := request{method: http.MethodPost, path: "/v1/verify", noTimeout: true}
	if shard != Catalog {
		r.query = url.Values{"shard": {strconv.Itoa(shard)}}
	}
	verdict, _, err := fetch[Verdict](ctx, c, r)
	return verdict, err
}

// Scanned is the damage that one journal node found in its files.
type Scanned struct {
	Node   string   `json:"node"`
	Damage []string `json:"damage"`
}

// VerifyFiles has every journal node check its files.
func (c *Client) VerifyFiles(ctx context.Context) ([]Scanned, error) {
	answer, _, err := fetch[struct {
		Nodes []Scanned `json:"nodes"`
	}](ctx, c, request{method: http.MethodPost, path: "/v1/verify/files", noTimeout: true})
	return answer.Nodes, err
}

// Report is the outcome of a reconciliation.
type Report struct {
	Periods  int       `json:"periods"`
	Faults   int       `json:"faults"`
	Findings []string  `json:"findings"`
	Files    []Scanned `json:"files"`
	Shards   []Verdict `json:"shards"`
}

// Reconcile checks the files, every copy of every shard, and all final standings.
func (c *Client) Reconcile(ctx context.Context) (Report, error) {
	report, _, err := fetch[Report](
		ctx, c, request{method: http.MethodPost, path: "/v1/reconciliation", noTimeout: true})
	return report, err
}

// Checkpoint starts a checkpoint of every shard. It is tried once.
func (c *Client) Checkpoint(ctx context.Context) error {
	return c.transport.sendOnce(ctx, request{method: http.MethodPost, path: "/v1/checkpoint"})
}

// Backup streams a backup of the region. The caller closes it.
func (c *Client) Backup(ctx context.Context) (io.ReadCloser, error) {
	body, _, err := c.transport.stream(ctx, request{method: http.MethodGet, path: "/v1/backup"})
	return body, err
}

// RestoreRecord sends one record of a backup, as rung restore does. It is tried once, because a record
// that was taken must not be sent again.
func (c *Client) RestoreRecord(ctx context.Context, id int64, record []byte) error {
	return c.transport.sendOnce(ctx, restoreRequest(id, record))
}

// FinishRestore is RestoreRecord for the last record. It says what became of the erasures since the backup.
func (c *Client) FinishRestore(ctx context.Context, id int64, record []byte) (erasures string, _ error) {
	res, err := c.transport.open(ctx, restoreRequest(id, record))
	if err != nil {
		return "", err
	}
	return res.Header.Get("Rung-Erasures"), res.Body.Close()
}

func restoreRequest(id int64, record []byte) request {
	query := url.Values{"id": {strconv.FormatInt(id, 10)}}
	return request{method: http.MethodPost, path: "/v1/restore", query: query, body: record}
}
