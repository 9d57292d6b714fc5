package api

import (
	"fmt"
	"net/http"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
)

// jobFormat makes a job's id of its board's incarnation and the version that began it.
const jobFormat = "%x-%d"

type jobAnswer struct {
	Job    string `json:"job"`
	Board  string `json:"board"`
	Period string `json:"period,omitempty"`
	State  string `json:"state" enum:"running,done,failed"`
	Detail string `json:"detail,omitempty" doc:"Why it failed."`
}

func describeJob(def *board.Definition, r *board.Recomputation) jobAnswer {
	job := jobAnswer{
		Job: fmt.Sprintf(jobFormat, def.Incarnation, r.Version), Board: def.Name, Period: periodID(def, r.Period),
		State: "running", Detail: r.Fault,
	}
	if r.Fault != "" {
		job.State = "failed"
	} else if r.Ended {
		job.State = "done"
	}
	return job
}

func recompute(r *request) error {
	def, err := r.service.Recomputer.Begin(r.ctx, r.path.board, r.caller().KeyName)
	if err != nil {
		return err
	}
	job := describeJob(def, def.RunningRecomputation())
	r.setHeader("Location", "/v1/jobs/"+job.Job)
	return reply(r, http.StatusAccepted, job)
}

func getJob(r *request) error {
	boards, err := readCatalog(r)
	if err != nil {
		return err
	}
	var incarnation board.Incarnation
	var version uint32
	_, _ = fmt.Sscanf(r.path.id, jobFormat, &incarnation, &version) // Any other text finds no job.
	def := boards.ByIncarnation(incarnation)
	if def == nil || !r.scope().Allows(def.Name) || def.Recomputation(version) == nil {
		return problem.New(problem.JobNotFound, "there is no job %.60q; a board remembers its last two", r.path.id)
	}
	return reply(r, http.StatusOK, describeJob(def, def.Recomputation(version)))
}
