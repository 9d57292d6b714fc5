package e2e

import (
	"database/sql"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"testing"

	_ "github.com/go-sql-driver/mysql"
	_ "modernc.org/sqlite"

	"github.com/rungdb/rung/internal/child"
)

// database is a real server on loopback, with its data in a temporary directory.
type database struct {
	t       *testing.T
	url     string
	command []string
	process *child.Process
	// query runs a statement, and returns its first value.
	query func(statement string) (string, error)
	// update returns the start of a statement that changes rows of a table, in this database's dialect.
	update func(table string) string
}

func (d *database) start() {
	var err error
	d.process, err = child.Start(d.command...)
	must(d.t, err)
	d.t.Cleanup(d.process.Kill)
	must(d.t, d.process.Await(boundedContext(d.t), func() bool {
		_, err := d.query("CREATE DATABASE IF NOT EXISTS rung")
		return err == nil
	}))
}

func (d *database) awaitValue(statement, want string) {
	d.t.Helper()
	eventually(d.t, statement+" gives "+want, func() bool {
		got, _ := d.query(statement)
		return got == want
	})
}

func sqlDatabase(t *testing.T, driver, source string) *database {
	query := func(statement string) (first string, _ error) {
		db, err := sql.Open(driver, source)
		if err != nil {
			return "", err
		}
		defer db.Close()
		if driver == "mysql" {
			statement = strings.ReplaceAll(statement, " rung_", " rung.rung_")
		}
		if !strings.HasPrefix(statement, "SELECT") {
			_, err = db.Exec(statement)
			return "", err
		}
		return first, db.QueryRow(statement).Scan(&first)
	}
	return &database{t: t, query: query, update: func(table string) string { return "UPDATE " + table + " SET " }}
}

func startMariaDB(t *testing.T) *database {
	dir := t.TempDir()
	port := freePort(t)
	me, err := user.Current()
	must(t, err)
	d := sqlDatabase(t, "mysql", fmt.Sprintf("root@tcp(127.0.0.1:%d)/", port))
	d.url = fmt.Sprintf("mysql://root@127.0.0.1:%d/rung", port)
	// Without the grant tables, an empty directory will do.
	d.command = []string{
		requireProgram(t, "mariadbd"),
		"--no-defaults",
		"--user=" + me.Username,
		"--datadir=" + dir,
		"--skip-grant-tables",
		"--bind-address=127.0.0.1",
		fmt.Sprint("--port=", port),
		"--socket=",
		"--innodb-log-file-size=8M",
	}
	d.start()
	return d
}

func startClickHouse(t *testing.T) *database {
	dir := t.TempDir()
	port := freePort(t)
	config := filepath.Join(dir, "config.xml")
	must(t, os.WriteFile(config, fmt.Appendf(nil, `<yandex><logger><console>1</console><level>error</level></logger>
		<listen_host>127.0.0.1</listen_host><http_port>%d</http_port>
		<path>%s/data/</path><mark_cache_size>10000000</mark_cache_size>
		<users_config>config.xml</users_config><profiles><default/></profiles><quotas><default/></quotas>
		<users><default><password>p@ss</password><networks><ip>127.0.0.1</ip></networks>
		<profile>default</profile><quota>default</quota></default></users>
		</yandex>`, port, dir), 0o600))
	d := &database{
		t:       t,
		url:     fmt.Sprintf("clickhouse://default:p%%40ss@127.0.0.1:%d/rung", port),
		command: []string{requireProgram(t, "clickhouse-server"), "--config-file=" + config},
	}
	d.update = func(table string) string { return "ALTER TABLE " + table + " UPDATE " }
	d.query = func(statement string) (string, error) {
		res, err := http.Post(fmt.Sprintf("http://default:p%%40ss@127.0.0.1:%d/", port), "",
			strings.NewReader(strings.ReplaceAll(statement, " rung_", " rung.rung_")))
		if err != nil {
			return "", err
		}
		defer res.Body.Close()
		said, err := io.ReadAll(res.Body)
		if res.StatusCode != http.StatusOK {
			err = fmt.Errorf("%s", said)
		}
		return strings.TrimSpace(string(said)), err
	}
	d.start()
	return d
}
