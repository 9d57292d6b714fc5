// Package shard holds one shard's part of every board, and decides what events do to it.
//
// A change takes three steps. A Draft works out a batch of records, and changes nothing. The caller appends the
// batch to the journal. State.Apply then carries it out. A record holds its event's result, so applying it takes no
// rule, catalog or clock, and every copy that applies the same batches saves the same bytes.
//
// Nothing here locks. Reads may run together, and anything that changes a State needs it to itself.
package shard
