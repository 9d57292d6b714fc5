package client

import (
	"crypto/tls"
	"errors"
	"strings"
	"time"

	"github.com/rungdb/rung/internal/problem"
)

// Error is a refusal by the node.
type Error struct {
	// Status is the HTTP status, or 0 for one event of a batch.
	Status int `json:"status"`
	// Code is stable, and docs/api.md lists its values. It is empty if the answer was not Rung's.
	Code   string `json:"code"`
	Detail string `json:"detail"`
	// Stale says that what was not found may exist, as the node's copy may be behind.
	Stale bool `json:"stale"`

	retryAfter time.Duration
}

func (e *Error) Error() string { return e.Detail }

// IsNotFound reports that a board, a member or the like does not exist.
func IsNotFound(err error) bool {
	refusal, ok := errors.AsType[*Error](err)
	return ok && strings.HasSuffix(refusal.Code, "_not_found")
}

// noAnswerError means that no usable answer arrived, so the node may or may not have carried out the request.
type noAnswerError struct{ error }

func (e noAnswerError) Unwrap() error { return e.error }

// retryable reports whether a later attempt at the same request may succeed.
func retryable(err error) bool {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return problem.RetryableStatus(refusal.Status)
	}
	_, unanswered := errors.AsType[noAnswerError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return unanswered && !untrusted
}
