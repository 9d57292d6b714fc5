package journal

import "github.com/rungdb/rung/internal/problem"

// ReadProblem turns a failure to read the journal into the refusal that a caller of the API is given.
func ReadProblem(err error) error {
	if IsDamage(err) {
		return problem.New(problem.Damaged, "%v", err)
	}
	return problem.New(problem.Unavailable, "cannot read the journal: %v", err)
}
