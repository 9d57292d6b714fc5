package problem

// This file is the one place that says what a sender should do after a refusal.

// Retryable reports whether the same request may succeed if it is sent again later.
func (c Code) Retryable() bool {
	switch c {
	case RateLimited, MemoryFull, Busy, IDsFull, DiskFull, Unavailable, OutcomeUnknown:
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

// Reroutable reports that a request was surely not carried out, and that another node may be able
// to carry it out in a moment. It is false for a nil error.
func Reroutable(err error) bool { return err != nil && From(err).Code == Unavailable }
