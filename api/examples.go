package api

// These implement strictjson.Exemplified for the parts of a definition.

func (action) Example() string    { return `{"weight":2}` }
func (band) Example() string      { return `{"name":"elite","top":100}` }
func (column) Example() string    { return `{"name":"time","order":"asc"}` }
func (guard) Example() string     { return `{"min":0,"maxDelta":500}` }
func (league) Example() string    { return `{"tiers":["bronze","gold"],"size":30,"promote":7,"demote":5}` }
func (reset) Example() string     { return `{"every":"day"}` }
func (snapshots) Example() string { return `{"every":"day"}` }
func (step) Example() string      { return `{"upTo":"1h","weight":1}` }
func (window) Example() string    { return `{"bucket":"1m","steps":[{"upTo":"1h"}]}` }
