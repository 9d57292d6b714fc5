package problem

import "net/http"

// This file is the one place that says what a sender should do after a refusal.

// Retryable reports whether the same request may succeed if it is sent again later.
func (c Code) Retryable() bool {
	switch c {
	case RateLimited, RulesChanged, MemoryFull, Busy, IDsFull, DiskFull, Unavailable, OutcomeUnknown:
		return true
	}
	return false
}

// NodeFailure reports that the node failed, and not the request. Senders are told that the outcome
// of such a write is unknown, even where it was surely not taken, so that they have one rule.
func (c Code) NodeFailure() bool {
	switch c {
	case Internal, Damaged, DiskFull, Unavailable, OutcomeUnknown:
		return true
	}
	return false
}

// Resend reports whether an event that must not be lost is to be sent again, with the same id.
func (c Code) Resend() bool { return c.Retryable() || c.NodeFailure() }

// ResendInBatch reports whether a client sends one event of a batch again at once, before it goes on to the next
// batch. An event with a source is resent after any retryable refusal, since a later seq must not overtake it. Of an
// event with an id, only a full table of ids or a change of rules is waited out. Its other refusals, such as a user's
// rate limit, are for the application to handle.
func (c Code) ResendInBatch(hasSource bool) bool {
	return c == IDsFull || c == RulesChanged || hasSource && c.Retryable()
}

// RetryableStatus reports whether a client may send a whole request again after an answer with an HTTP status. This
// one rule cannot go by the code, because an answer from a proxy has none. It holds for the status of every Retryable
// code and of no other code.
func RetryableStatus(status int) bool {
	switch status {
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	}
	return false
}

// AccessDenied reports whether an HTTP status, from a node or a proxy, refuses the sender and not what was sent.
// Sending a part of the request, or another request, is then in vain.
func AccessDenied(status int) bool {
	return status == http.StatusUnauthorized || status == http.StatusForbidden
}

// Reroutable reports that a request was surely not carried out, and that another node may be able
// to carry it out in a moment. It is false for a nil error.
func Reroutable(err error) bool { return err != nil && From(err).Code == Unavailable }
