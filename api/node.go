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

func health(r *request) error { return reply(r, http.StatusOK, statusAnswer{"ok"}) }

func ready(r *request) error {
	check := r.server.node.Ready
	if r.query.text(paramFor) == "reads" {
		check = r.server.node.ReadyForReads
	}
	if err := check(); err != nil {
		return err
	}
	return reply(r, http.StatusOK, statusAnswer{"ready"})
}

func serveMetrics(r *request) error {
	r.server.serveMetrics(r.http)
	return nil
}

func profile(r *request) error {
	r.beginAnswer(http.StatusOK, binaryType)
	if kind := r.query.text(paramProfile); kind != "" && kind != "cpu" {
		return pprof.Lookup(kind).WriteTo(r.http, 0)
	}
	if pprof.StartCPUProfile(r.http) != nil {
		return problem.New(problem.Busy, "a CPU profile is being recorded already")
	}
	defer pprof.StopCPUProfile()
	select {
	case <-r.server.cfg.Env.Clock.After(time.Duration(r.query.number(paramSeconds)) * time.Second):
	case <-r.http.Done():
	}
	return nil
}

func serveConsole(r *request) error {
	data, mediaType, ok := console.File(cmp.Or(r.path.id, "index.html"))
	if !ok {
		return problem.New(problem.NoRoute, "the console has no file %.100q", r.path.id)
	}
	r.beginAnswer(http.StatusOK, mediaType)
	r.setHeader("Content-Security-Policy", console.Policy)
	r.setHeader("Referrer-Policy", "no-referrer")
	r.http.SetBody(data)
	return nil
}
