// Package load is what the benchmarks and drills share: the servers under test, the requests that are sent to
// them, the model that checks their answers, and the tables of results.
package load

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/rungdb/rung/internal/child"
)

// Settings are the flags that all commands share.
type Settings struct {
	Rungd string `placeholder:"PATH" help:"The server to start. Default: the one beside this program, or on PATH."`
	Dir   string `placeholder:"DIR" help:"Where started servers keep their data. Default: the temporary directory."`
	Seed  uint64 `default:"1" help:"The same seed gives the same requests."`
}

// Program returns the path of the server.
func (c *Settings) Program() (string, error) {
	if c.Rungd != "" {
		return c.Rungd, nil
	}
	self, _ := os.Executable()
	return firstProgram("--rungd", filepath.Join(filepath.Dir(self), "rungd"), "rungd")
}

func firstProgram(flag string, names ...string) (string, error) {
	var errs error
	for _, name := range names {
		path, err := exec.LookPath(name)
		if err == nil {
			return path, nil
		}
		errs = errors.Join(errs, err)
	}
	return "", fmt.Errorf("install %s, or give its path with %s: %w", filepath.Base(names[0]), flag, errs)
}

// NewCluster prepares one in a new directory, which the caller removes.
func (c *Settings) NewCluster(hosts []child.Host) (*child.Cluster, error) {
	program, err := c.Program()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(c.Dir, "rung-load-")
	if err != nil {
		return nil, err
	}
	return child.NewCluster(program, dir, hosts)
}
