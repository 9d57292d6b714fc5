package api

import (
	"cmp"
	"net/http"
	"runtime/pprof"
	"time"

	"github.com/rungdb/rung/console"
	"github.com/rungdb/rung/internal/problem"
)

type statusAnswer struct {
	Status string `json:"status"`
}

func (c *call) health() error { return reply(c, http.StatusOK, statusAnswer{"ok"}) }

func (c *call) ready() error {
	check := c.region.Ready
	if c.text(paramFor) == "reads" {
		check = c.region.ReadyForReads
	}
	if err := check(); err != nil {
		return err
	}
	return reply(c, http.StatusOK, statusAnswer{"ready"})
}

func (c *call) serveMetrics() error {
	c.metrics(c.req)
	return nil
}

func (c *call) profile() error {
	c.header(http.StatusOK, "application/octet-stream")
	if kind := c.text(paramProfile); kind != "" && kind != "cpu" {
		return pprof.Lookup(kind).WriteTo(c.req, 0)
	}
	if pprof.StartCPUProfile(c.req) != nil {
		return problem.New(problem.Busy, "a CPU profile is being recorded already")
	}
	defer pprof.StopCPUProfile()
	select {
	case <-time.After(time.Duration(c.number(paramSeconds)) * time.Second):
	case <-c.req.Done():
	}
	return nil
}

func (c *call) serveConsole() error {
	data, mediaType, ok := console.File(cmp.Or(c.id, "index.html"))
	if !ok {
		return problem.New(problem.NoRoute, "the console has no file %.100q", c.id)
	}
	c.header(http.StatusOK, mediaType)
	c.setHeader("Content-Security-Policy", console.Policy)
	c.setHeader("Referrer-Policy", "no-referrer")
	c.req.SetBody(data)
	return nil
}
