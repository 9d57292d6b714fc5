package ingest

import (
	"bufio"
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/internal/spool"
)

const (
	// redisPage members are read by one command, which keeps Redis busy for about a millisecond. With the last member
	// of the page before, they fit one look-up.
	redisPage = 900
	// redisOverlap members of a page are read again with the next, to see that none has slipped between the two.
	redisOverlap = 50
)

// Redis names a sorted set.
type Redis struct {
	URL, Key string
	// Profiles is a hash from members to their names, or to JSON objects. It may be empty.
	Profiles string
}

// IsRedis reports that what would otherwise be a path is the URL of a server.
func IsRedis(source string) bool {
	return strings.HasPrefix(source, "redis://") || strings.HasPrefix(source, "rediss://")
}

// CopyRedis reads a live sorted set into a temporary file, imports that, and then compares every member. The comparison
// is nil unless it came to that.
func CopyRedis(ctx context.Context, c *client.Client, from Redis, opts Options) (Summary, *Comparison, error) {
	if opts.Op == Add {
		return Summary{}, nil, errors.New("--op add would count the scores again with every copy; use set or best")
	}
	if !opts.Replace { // The same scores must count again, as the board may have changed since.
		opts.Label = opts.Now.String()
	}
	im, err := newImporter(ctx, c, opts)
	if err != nil {
		return Summary{}, nil, err
	}
	if im.opts.width > 1 {
		return Summary{}, nil, errors.New("the board has several columns, and a sorted set has one score")
	}
	set, err := openSortedSet(ctx, from, im.target.rules.Ascending)
	if err != nil {
		return Summary{}, nil, nothingImported(err)
	}
	defer set.server.Close()
	top, err := c.Top(ctx, opts.Board, client.Query{Limit: 1})
	if err != nil && !client.IsNotFound(err) {
		return Summary{}, nil, nothingImported(err)
	}
	if im.input, err = set.save(ctx); err != nil {
		return Summary{}, nil, nothingImported(err)
	}
	defer im.input.Close()
	im.direction = bestFirst
	if err := im.run(ctx); err != nil || opts.DryRun {
		return im.summary, nil, err
	}
	comparer := comparer{client: c, set: set, target: im.target, opts: opts, ownsTies: top.Total == 0 || opts.Replace}
	comparison, err := comparer.run(ctx)
	return im.summary, comparison, err
}

// sortedSet is read best first, in the board's order.
type sortedSet struct {
	server *redis.Client
	Redis
	ascending bool
}

// setEntry has exported fields for gob.
type setEntry struct {
	Member string
	Score  float64
}

// scoreText has the fewest digits that stand for the float.
func (e setEntry) scoreText() string {
	if magnitude := math.Abs(e.Score); magnitude > 1e20 || magnitude < 1e-20 {
		return strconv.FormatFloat(e.Score, 'g', -1, 64)
	}
	return strconv.FormatFloat(e.Score, 'f', -1, 64)
}

func openSortedSet(ctx context.Context, from Redis, ascending bool) (*sortedSet, error) {
	options, err := redis.ParseURL(from.URL)
	if err != nil { // The library's message would repeat a password.
		return nil, errors.New("the URL must read like redis://USER:PASSWORD@HOST:6379/0, with its password escaped")
	}
	logging.Disable()
	set := &sortedSet{server: redis.NewClient(options), Redis: from, ascending: ascending}
	err = set.checkType(ctx, "--from", from.Key, "zset")
	if err == nil && from.Profiles != "" {
		err = set.checkType(ctx, "--profiles", from.Profiles, "hash")
	}
	if err != nil {
		return nil, errors.Join(err, set.server.Close())
	}
	return set, nil
}

func (s *sortedSet) checkType(ctx context.Context, flag, key, want string) error {
	found, err := s.server.Type(ctx, key).Result()
	switch {
	case err != nil:
		return fmt.Errorf("cannot ask Redis: %w", err)
	case found == "none":
		return fmt.Errorf("%s: Redis has no key %q in database %d", flag, key, s.server.Options().DB)
	case found != want:
		return fmt.Errorf("%s: %q is a %s, and must be a %s", flag, key, found, want)
	}
	return nil
}

// isAfter is Redis's own order.
func (s *sortedSet) isAfter(a, b setEntry) bool {
	order := cmp.Or(cmp.Compare(a.Score, b.Score), strings.Compare(a.Member, b.Member))
	return order > 0 && s.ascending || order < 0 && !s.ascending
}

func (s *sortedSet) readFrom(ctx context.Context, rank int) ([]setEntry, error) {
	read := s.server.ZRevRangeWithScores
	if s.ascending {
		read = s.server.ZRangeWithScores
	}
	found, err := read(ctx, s.Key, int64(rank), int64(rank+redisPage-1)).Result()
	if err != nil {
		return nil, fmt.Errorf("cannot read from Redis: %w", err)
	}
	entries := make([]setEntry, len(found))
	for i, z := range found {
		entries[i] = setEntry{Member: fmt.Sprint(z.Member), Score: z.Score}
	}
	return entries, nil
}

// eachPage passes on every member whose score does not change meanwhile exactly once, however the others shift the
// ranks. One whose score changes may come twice, or not at all.
func (s *sortedSet) eachPage(ctx context.Context, take func([]setEntry) error) error {
	var last *setEntry
	for rank := 0; ; {
		page, err := s.readFrom(ctx, rank)
		if err != nil {
			return err
		}
		if rank > 0 && (len(page) == 0 || s.isAfter(page[0], *last)) {
			rank = max(rank-redisPage/2, 0)
			continue
		}
		isLast := len(page) < redisPage
		page = slices.DeleteFunc(page, func(e setEntry) bool { return last != nil && !s.isAfter(e, *last) })
		if len(page) > 0 {
			last = new(page[len(page)-1])
			if err := take(page); err != nil {
				return err
			}
		}
		if isLast {
			return nil
		}
		rank += redisPage - redisOverlap
	}
}

// save copies the set to a temporary file, so that it can be checked whole before any of it is sent.
func (s *sortedSet) save(ctx context.Context) (input, error) {
	file, err := spool.Create()
	if err != nil {
		return nil, err
	}
	buffered := bufio.NewWriter(file)
	pages := gob.NewEncoder(buffered)
	err = s.eachPage(ctx, func(page []setEntry) error { return pages.Encode(page) })
	err = cmp.Or(err, buffered.Flush())
	size, seekErr := file.Seek(0, io.SeekCurrent)
	if err := cmp.Or(err, seekErr); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &savedSet{File: file, size: size}, nil
}

// savedSet is the input that save makes. Its rows are numbered by their rank in Redis.
type savedSet struct {
	*os.File
	size int64
}

func (*savedSet) checkUnchanged() error { return nil }
func (*savedSet) place(line int) string { return fmt.Sprint("rank ", line) }

func (s *savedSet) open(doing string, hash io.Writer, opts Options) (rows, error) {
	pass := io.TeeReader(opts.follow(doing, s.size, io.NewSectionReader(s, 0, s.size)), hash)
	return &savedRows{pages: gob.NewDecoder(pass), others: make([]string, len(opts.otherColumns))}, nil
}

type savedRows struct {
	pages *gob.Decoder
	page  []setEntry
	line  int
	// others are empty, as a set has no segments.
	others []string
}

func (*savedRows) layout() layout { return layout{} }

func (r *savedRows) next() (row, error) {
	if len(r.page) == 0 {
		r.page = nil // gob would keep an old score in the place of a zero.
		if err := r.pages.Decode(&r.page); err != nil {
			return row{}, err
		}
	}
	entry := r.page[0]
	r.page = r.page[1:]
	r.line++
	return row{line: r.line, member: entry.Member, score: entry.scoreText(), others: r.others}, nil
}
