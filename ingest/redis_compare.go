package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/errgroup"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/internal/fixed"
)

// profileWriters each send one profile at a time. The node syncs those that arrive together at once.
const profileWriters = 64

// Comparison is how a board and the sorted set that it was copied from differ.
type Comparison struct {
	// Compared counts the members of the set, without those that no board could hold.
	Compared int `json:"compared"`
	// Different counts those who are missing, have another score or another place in a tie, or lack their profile.
	Different int `json:"different"`
	// Differences describes the first ten.
	Differences []string `json:"differences,omitempty"`
	// Extra counts the members that only the board has.
	Extra int `json:"extra"`
	// Profiles counts those that were written.
	Profiles int `json:"profiles"`
}

// comparer goes through a set once more, brings the profiles over, and looks every member up.
type comparer struct {
	client *client.Client
	set    *sortedSet
	target target
	opts   Options
	// ownsTies is false if the board had members before, who keep their tie times.
	ownsTies bool

	// previous is the last member who agreed, and found counts those who are on the board.
	previous string
	found    int
	total    int
	mu       sync.Mutex
	result   Comparison
}

func (c *comparer) run(ctx context.Context) (*Comparison, error) {
	if err := c.set.eachPage(ctx, func(page []setEntry) error { return c.comparePage(ctx, page) }); err != nil {
		return nil, fmt.Errorf("the scores were copied, but not compared: %w", err)
	}
	c.result.Extra = max(c.total-c.found, 0)
	return &c.result, nil
}

func (c *comparer) noteDifference(member, format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.result.Different++
	if len(c.result.Differences) < maxNamed {
		c.result.Differences = append(c.result.Differences, fmt.Sprintf("%.60q: ", member)+fmt.Sprintf(format, args...))
	}
}

// wanted returns the score that the board should have, or false for a member whom the import has skipped.
func (c *comparer) wanted(entry setEntry) (int64, bool) {
	parse := fixed.Parse
	if c.opts.Round || c.target.rules.Rounds {
		parse = fixed.Round
	}
	score, err := parse(entry.scoreText(), c.target.rules.Decimals)
	isBad := err != nil || board.CheckMember(entry.Member) != nil || board.CheckBounds(c.target.rules, score) != nil
	if isBad && !c.opts.SkipBadRows {
		c.noteDifference(entry.Member, "has come to Redis with the score %s, which the board cannot hold",
			entry.scoreText())
	}
	return score, !isBad
}

func (c *comparer) comparePage(ctx context.Context, page []setEntry) error {
	var members []string
	scores := map[string]int64{}
	for _, entry := range page {
		if score, isHeld := c.wanted(entry); isHeld {
			members = append(members, entry.Member)
			scores[entry.Member] = score
		}
	}
	if len(members) == 0 {
		return nil
	}
	withPrevious := append([]string{cmp.Or(c.previous, members[0])}, members...)
	answer, err := c.client.Lookup(ctx, c.opts.Board, withPrevious, client.Query{Strong: true})
	if err != nil {
		return err
	}
	c.total = answer.Total
	entries := map[string]client.Entry{}
	for _, entry := range answer.Entries {
		entries[entry.Member] = entry
	}
	for _, member := range members {
		c.compareMember(member, scores[member], entries)
	}
	if c.set.Profiles == "" {
		return nil
	}
	return c.copyProfiles(ctx, members, entries)
}

func (c *comparer) compareMember(member string, want int64, entries map[string]client.Entry) {
	c.result.Compared++
	entry, isRanked := entries[member]
	if !isRanked {
		c.noteDifference(member, "is not ranked on the board")
		return
	}
	c.found++
	rules := c.target.rules
	score, _ := fixed.Parse(string(entry.Score), rules.Decimals) // The node has written it.
	before := entries[c.previous]
	switch isBetter := score > want != rules.Ascending; {
	case score != want && isBetter && c.opts.Op == Best:
	case score != want:
		c.noteDifference(member, "has %s on the board, and %s in Redis",
			entry.Score, fixed.Format(want, rules.Decimals))
	case c.ownsTies && before.Score == entry.Score && before.Rank > entry.Rank:
		c.noteDifference(member, "is ahead of %.60q on the board, and behind them in Redis", c.previous)
		c.previous = member
	default:
		c.previous = member
	}
}

// copyProfiles writes only those that differ from what the entries show, so a second copy is quick.
func (c *comparer) copyProfiles(ctx context.Context, members []string, entries map[string]client.Entry) error {
	values, err := c.set.server.HMGet(ctx, c.set.Profiles, members...).Result()
	if err != nil {
		return fmt.Errorf("cannot read from Redis: %w", err)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(profileWriters)
	for i, member := range members {
		value, _ := values[i].(string)
		entry, isRanked := entries[member]
		if value != "" && isRanked {
			group.Go(func() error { return c.copyProfile(ctx, entry, value) })
		}
	}
	return group.Wait()
}

func (c *comparer) copyProfile(ctx context.Context, entry client.Entry, value string) error {
	profile, err := profileOf(value, entry.Profile)
	if err != nil {
		c.noteDifference(entry.Member, "their name is not UTF-8")
		return nil
	}
	if string(profile) == string(entry.Profile) {
		return nil
	}
	err = c.client.Entity(c.target.definition.Entity).SetProfile(ctx, entry.Member, profile)
	if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Status == http.StatusBadRequest {
		c.noteDifference(entry.Member, "%v", err)
		return nil
	}
	if err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.result.Profiles++
	}
	return err
}

// profileOf takes a JSON object for a whole profile, and any other text for the name in the present one.
func profileOf(value string, present []byte) ([]byte, error) {
	if whole := jsontext.Value(value); whole.Kind() == '{' && whole.IsValid() {
		err := whole.Compact()
		return whole, err
	}
	return withFields(present, map[string]string{"name": value})
}
