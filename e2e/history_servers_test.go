package e2e

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/history"
	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/internal/stored"
)

// behindProxy returns the URL of a ClickHouse database as reached through a server that the caller starts.
func (d *database) behindProxy(start func(toDatabase http.Handler) *httptest.Server) string {
	u, err := url.Parse(d.url)
	must(d.t, err)
	front := start(httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: u.Host}))
	d.t.Cleanup(front.Close)
	u.Host = front.Listener.Addr().String()
	return u.String()
}

// deduplicate drops an insert that has been seen before, as a replicated table does. Debian's ClickHouse
// would need ZooKeeper for that.
func deduplicate(toDatabase http.Handler) *httptest.Server {
	var seen sync.Map
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if bytes.HasPrefix(body, []byte("INSERT")) && r.URL.Query().Get("insert_deduplicate") != "0" {
			if _, repeated := seen.LoadOrStore(string(body), true); repeated {
				return
			}
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		toDatabase.ServeHTTP(w, r)
	}))
}

func TestVerifyRepairsAPeriodOnAClickHouseThatDeduplicates(t *testing.T) {
	t.Parallel()
	db := startClickHouse(t)
	n := startNode(t, "--shards", "1", "--history-db", db.behindProxy(deduplicate))
	playSeason(n)
	awaitFirstPeriod(n, func(p client.Period) bool { return p.Stored })
	_, err := db.query("ALTER TABLE rung_standings DELETE WHERE place = 2")
	must(t, err)
	const count = "SELECT count(*) FROM rung_standings"
	db.awaitValue(count, "301")
	expectFailure(t, "they have been stored again", program("rung"), "--url", n.URL, "verify")
	if rows, err := db.query(count); rows != "302" {
		t.Errorf("the repaired period has %s rows, want 302; %v", rows, err)
	}
	n.rung("verify")
}

func openHistory(t *testing.T, address string) *history.DB {
	db, err := history.Open(env.System(), address)
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	return db
}

func TestEventsExpireInBatchesByAnIndex(t *testing.T) {
	t.Parallel()
	const events = 30_000
	const expired = 12_000
	for _, c := range []struct {
		kind    string
		start   func(*testing.T) *database
		batches int
	}{{"sqlite", nil, 3}, {"mysql", startMariaDB, 3}, {"clickhouse", startClickHouse, 1}} {
		t.Run(c.kind, func(t *testing.T) {
			t.Parallel()
			var server *database
			var db *history.DB
			if c.start == nil {
				path := filepath.Join(t.TempDir(), "history.db")
				var err error
				db, err = history.OpenFile(env.System(), path)
				must(t, err)
				defer db.Close()
				server = sqlDatabase(t, "sqlite", path)
			} else {
				server = c.start(t)
				db = openHistory(t, server.url)
			}
			// Until the first expiry the table is as earlier releases made it.
			event := func(lineage uint64, place int, arrival int64) history.Event {
				record := &stored.Record{Event: &stored.Event{Member: "ana", Arrival: arrival}}
				return history.Event{Ref: history.Ref{Lineage: lineage, Place: uint64(place)}, Record: record}
			}
			// One event is of another journal, and one came while the clock was fast.
			rows := []history.Event{event(2, 1, 1), event(1, 0, 2*events)}
			for i := 1; i <= events; i++ {
				rows = append(rows, event(1, i, int64(i)))
			}
			must(t, db.PutEvents(boundedContext(t), "local", 0, history.Journal{Lineage: 1}, rows))

			expire := func() bool {
				more, err := db.Expire(boundedContext(t), []uint64{1}, time.Unix(0, expired+1))
				must(t, err)
				return more
			}
			batches := 1
			for expire() {
				batches++
			}
			left, err := server.query("SELECT count(*) FROM rung_events")
			if want := len(rows) - expired; left != strconv.Itoa(want) || batches != c.batches {
				t.Errorf("%s are left after %d batches, want %d after %d; %v", left, batches, want, c.batches, err)
			}
			if c.kind != "mysql" {
				return
			}
			rowsRead := func() int {
				text, err := server.query("SELECT variable_value FROM information_schema.global_status " +
					"WHERE variable_name = 'ROWS_READ'")
				must(t, err)
				rows, err := strconv.Atoi(text)
				must(t, err)
				return rows
			}
			// A node that starts later finds the index in place.
			db = openHistory(t, server.url)
			before := rowsRead()
			expire()
			if read := rowsRead() - before; read > 100 {
				t.Errorf("an expiry with nothing to do read %d rows", read)
			}
		})
	}
}

// privateCertificate returns the files of a self-signed certificate for 127.0.0.1, and of its key.
func privateCertificate(t *testing.T) (certFile, keyFile string) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "database"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour),
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	return writeFile(t, "cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}))),
		writeFile(t, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
}

func TestHistoryDatabasesAreReachedByTLSWithAPrivateCA(t *testing.T) {
	t.Parallel()
	for kind, start := range map[string]func(t *testing.T) (address, caFile string){
		"mysql": func(t *testing.T) (string, string) {
			certFile, keyFile := privateCertificate(t)
			db := startMariaDB(t)
			err := openHistory(t, db.url+"?ca-file="+url.QueryEscape(certFile)).Ping(boundedContext(t))
			if err == nil {
				t.Error("a server without TLS was used in plain text")
			}
			must(t, db.process.Stop())
			db.command = append(db.command, "--ssl-cert="+certFile, "--ssl-key="+keyFile)
			db.start()
			return db.url, certFile
		},
		"clickhouse": func(t *testing.T) (address, caFile string) {
			address = startClickHouse(t).behindProxy(func(toDatabase http.Handler) *httptest.Server {
				front := httptest.NewTLSServer(toDatabase)
				block := &pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw}
				caFile = writeFile(t, "ca.pem", string(pem.EncodeToMemory(block)))
				return front
			})
			return address, caFile
		},
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			address, caFile := start(t)
			must(t, openHistory(t, address+"?ca-file="+url.QueryEscape(caFile)).Ping(boundedContext(t)))
			otherCA, _ := privateCertificate(t)
			for _, options := range []string{"?tls=true", "?tls=true&ca-file=" + url.QueryEscape(otherCA)} {
				err := openHistory(t, address+options).Ping(boundedContext(t))
				if err == nil || !strings.Contains(err.Error(), "x509") {
					t.Errorf("with %s the server's certificate gave %v", options, err)
				}
			}
		})
	}
}

func TestHistoryURLOptionsAreCheckedAtStart(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "data")
	for _, scheme := range []string{"mysql", "clickhouse"} {
		for options, want := range map[string]string{
			"ssl-mode=REQUIRED":   "an option is unknown; " + scheme + ":// takes tls, ca-file",
			"tls=preferred":       "tls is true or false",
			"tls=true&tls=false":  "tls must have one value",
			"tls":                 "tls must have one value",
			"tls=true;timeout=1s": "want options as",
			"tls=false&ca-file=x": "does not go with tls=false",
			"ca-file=missing.pem": "no such file",
			"ca-file=" + url.QueryEscape(writeFile(t, "empty.pem", "")): "has no PEM certificate",
		} {
			address := fmt.Sprintf("%s://rung@127.0.0.1:%d/rung?%s", scheme, freePort(t), options)
			expectFailure(t, want, program("rungd"), "--data", dir, "--listen", "127.0.0.1:0", "--history-db", address)
		}
	}
	if _, err := os.Stat(dir); err == nil {
		t.Error("a node that was refused made its data directory")
	}
}
