// Package stored holds the formats of the journal, checkpoints and backups, and turns Rung's own
// types into them and back. Data of a released format must open in every later release, so a field's
// number is never reused.
package stored
