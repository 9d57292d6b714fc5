// Package wire holds what nodes and regions say to each other. Regions are upgraded one at a time,
// so a field's number in feed.proto is never reused.
package wire
