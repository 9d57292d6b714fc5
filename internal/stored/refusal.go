package stored

import (
	"strings"
	"time"

	"github.com/rungdb/rung/internal/problem"
)

// RefusalOf is an error as it is stored and sent. Nil stays nil.
func RefusalOf(err error) *Refusal {
	if err == nil {
		return nil
	}
	p := problem.From(err)
	return &Refusal{Code: string(p.Code), Detail: strings.ToValidUTF8(p.Detail, "?"), RetryAfter: int64(p.RetryAfter)}
}

// Problem undoes RefusalOf.
func (r *Refusal) Problem() *problem.Error {
	if r == nil {
		return nil
	}
	return &problem.Error{Code: problem.Code(r.Code), Detail: r.Detail, RetryAfter: time.Duration(r.RetryAfter)}
}

// Err is Problem as an error.
func (r *Refusal) Err() error {
	if r == nil {
		return nil
	}
	return r.Problem()
}
