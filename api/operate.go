package api

import (
	"net/http"
	"net/http/pprof"
)

type statusAnswer struct {
	Status string `json:"status"`
}

func (c *call) health() error { return reply(c, http.StatusOK, statusAnswer{"ok"}) }

func (c *call) ready() error {
	if err := c.node.Ready(); err != nil {
		return err
	}
	if err := c.awaitLoaded(); err != nil {
		return err
	}
	return reply(c, http.StatusOK, statusAnswer{"ready"})
}

func (c *call) serveMetrics() error {
	c.metrics.ServeHTTP(c.w, c.r)
	return nil
}

func (c *call) profile() error {
	if kind := c.text(paramProfile); kind != "" && kind != "cpu" {
		pprof.Handler(kind).ServeHTTP(c.w, c.r)
	} else {
		pprof.Profile(c.w, c.r)
	}
	return nil
}
