// Package duequeue orders things by the time at which they next need attention.
package duequeue

import (
	"cmp"
	"iter"
	"math"

	"github.com/tidwall/btree"
)

// Never is the time of a key that is not in the queue.
const Never = math.MaxInt64

// Queue holds each key at most once. Keys that are due together are in their own order, so equal queues give
// equal results. It is not safe for concurrent changes.
type Queue[K cmp.Ordered] struct {
	byTime *btree.BTreeG[item[K]]
	times  map[K]int64
}

type item[K cmp.Ordered] struct {
	due int64
	key K
}

// New returns an empty queue.
func New[K cmp.Ordered]() *Queue[K] {
	less := func(a, b item[K]) bool { return cmp.Or(cmp.Compare(a.due, b.due), cmp.Compare(a.key, b.key)) < 0 }
	return &Queue[K]{byTime: btree.NewBTreeGOptions(less, btree.Options{NoLocks: true}), times: map[K]int64{}}
}

// TimeOf returns when a key is due.
func (q *Queue[K]) TimeOf(key K) int64 {
	if due, queued := q.times[key]; queued {
		return due
	}
	return Never
}

// Set adds or moves a key. Setting it to Never removes it.
func (q *Queue[K]) Set(key K, due int64) {
	old := q.TimeOf(key)
	if old == due {
		return
	}
	q.byTime.Delete(item[K]{old, key})
	if due == Never {
		delete(q.times, key)
		return
	}
	q.byTime.Set(item[K]{due, key})
	q.times[key] = due
}

// Next returns the earliest time in the queue.
func (q *Queue[K]) Next() int64 {
	if first, ok := q.byTime.Min(); ok {
		return first.due
	}
	return Never
}

// Due yields the keys whose time has come, earliest first. The queue must not change meanwhile.
func (q *Queue[K]) Due(now int64) iter.Seq[K] {
	return func(yield func(K) bool) {
		q.byTime.Scan(func(it item[K]) bool { return it.due <= now && yield(it.key) })
	}
}
