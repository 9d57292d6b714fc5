// Package problem lists every way in which Rung refuses a request, each with a stable code.
package problem

import (
	"errors"
	"fmt"
	"net/http"
	"time"
)

// Code names a kind of refusal. Clients and journal records depend on the text.
type Code string

// The codes. docs/api.md explains each.
const (
	MalformedJSON      Code = "malformed_json"
	InvalidRequest     Code = "invalid_request"
	InvalidCursor      Code = "invalid_cursor"
	Unauthorized       Code = "unauthorized"
	Forbidden          Code = "forbidden"
	ForeignOrigin      Code = "foreign_origin"
	NoRoute            Code = "no_route"
	BoardNotFound      Code = "board_not_found"
	MemberNotFound     Code = "member_not_found"
	MethodNotAllowed   Code = "method_not_allowed"
	SlowRequest        Code = "slow_request"
	BoardConflict      Code = "board_conflict"
	IDConflict         Code = "id_conflict"
	TooLarge           Code = "too_large"
	HeadersTooLarge    Code = "headers_too_large"
	ExcessDigits       Code = "excess_digits"
	Overflow           Code = "overflow"
	OutOfBounds        Code = "out_of_bounds"
	DeltaTooLarge      Code = "delta_too_large"
	FutureTime         Code = "future_time"
	UnknownAction      Code = "unknown_action"
	LimitReached       Code = "limit_reached"
	PeriodNotFound     Code = "period_not_found"
	EventNotFound      Code = "event_not_found"
	ReceiptNotFound    Code = "receipt_not_found"
	PeriodFinal        Code = "period_final"
	Erased             Code = "erased"
	Late               Code = "late"
	CounterNotFound    Code = "counter_not_found"
	WrongOperation     Code = "wrong_operation"
	NotOpen            Code = "not_open"
	NoAttempts         Code = "no_attempts"
	UnknownSegment     Code = "unknown_segment"
	SegmentNotFound    Code = "segment_not_found"
	TemplateNotFound   Code = "template_not_found"
	PeriodNotFinal     Code = "period_not_final"
	AlreadyClaimed     Code = "already_claimed"
	PreconditionFailed Code = "precondition_failed"
	JobNotFound        Code = "job_not_found"
	RulesChanged       Code = "rules_changed"
	RateLimited        Code = "rate_limited"
	MemoryFull         Code = "memory_full"
	Busy               Code = "busy"
	IDsFull            Code = "ids_full"
	Internal           Code = "internal"
	Damaged            Code = "damaged"
	DiskFull           Code = "disk_full"
	Unavailable        Code = "unavailable"
	OutcomeUnknown     Code = "outcome_unknown"
)

// Statuses gives each code's HTTP status.
var Statuses = map[Code]int{
	MalformedJSON:      http.StatusBadRequest,
	InvalidRequest:     http.StatusBadRequest,
	InvalidCursor:      http.StatusBadRequest,
	Unauthorized:       http.StatusUnauthorized,
	Forbidden:          http.StatusForbidden,
	ForeignOrigin:      http.StatusForbidden,
	NoRoute:            http.StatusNotFound,
	BoardNotFound:      http.StatusNotFound,
	MemberNotFound:     http.StatusNotFound,
	MethodNotAllowed:   http.StatusMethodNotAllowed,
	SlowRequest:        http.StatusRequestTimeout,
	BoardConflict:      http.StatusConflict,
	IDConflict:         http.StatusConflict,
	TooLarge:           http.StatusRequestEntityTooLarge,
	HeadersTooLarge:    http.StatusRequestHeaderFieldsTooLarge,
	ExcessDigits:       http.StatusUnprocessableEntity,
	Overflow:           http.StatusUnprocessableEntity,
	OutOfBounds:        http.StatusUnprocessableEntity,
	DeltaTooLarge:      http.StatusUnprocessableEntity,
	FutureTime:         http.StatusUnprocessableEntity,
	UnknownAction:      http.StatusUnprocessableEntity,
	LimitReached:       http.StatusUnprocessableEntity,
	PeriodNotFound:     http.StatusNotFound,
	EventNotFound:      http.StatusNotFound,
	ReceiptNotFound:    http.StatusNotFound,
	JobNotFound:        http.StatusNotFound,
	PeriodFinal:        http.StatusConflict,
	Erased:             http.StatusGone,
	Late:               http.StatusUnprocessableEntity,
	CounterNotFound:    http.StatusNotFound,
	WrongOperation:     http.StatusUnprocessableEntity,
	NotOpen:            http.StatusUnprocessableEntity,
	NoAttempts:         http.StatusUnprocessableEntity,
	UnknownSegment:     http.StatusUnprocessableEntity,
	SegmentNotFound:    http.StatusNotFound,
	TemplateNotFound:   http.StatusNotFound,
	PeriodNotFinal:     http.StatusConflict,
	AlreadyClaimed:     http.StatusConflict,
	PreconditionFailed: http.StatusPreconditionFailed,
	RulesChanged:       http.StatusTooManyRequests,
	RateLimited:        http.StatusTooManyRequests,
	MemoryFull:         http.StatusTooManyRequests,
	Busy:               http.StatusTooManyRequests,
	IDsFull:            http.StatusTooManyRequests,
	Internal:           http.StatusInternalServerError,
	Damaged:            http.StatusInternalServerError,
	DiskFull:           http.StatusServiceUnavailable,
	Unavailable:        http.StatusServiceUnavailable,
	OutcomeUnknown:     http.StatusServiceUnavailable,
}

// Status is the code's HTTP status.
func (c Code) Status() int { return Statuses[c] }

// Error is a refusal with a cause that the sender may read.
type Error struct {
	Code   Code
	Detail string
	// RetryAfter is how long the sender should wait before a retry, or 0 if that is not known.
	RetryAfter time.Duration
}

func (e *Error) Error() string { return e.Detail }

// New makes a refusal.
func New(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Detail: fmt.Sprintf(format, args...)}
}

// From returns the refusal in err, with the context that wrapping added. Any other error is Internal.
func From(err error) *Error {
	if p, ok := errors.AsType[*Error](err); ok {
		return &Error{Code: p.Code, Detail: err.Error(), RetryAfter: p.RetryAfter}
	}
	return &Error{Code: Internal, Detail: err.Error()}
}
