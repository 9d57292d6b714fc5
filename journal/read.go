package journal

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/rungdb/rung/internal/wait"
)

const (
	readMessages = 4096
	readBytes    = 4 << 20
)

// replicaTries is how often a cluster is asked for a message before it counts as lost. A request
// goes to any replica, and that one may be behind or damaged.
const replicaTries = 12

// read passes the frames after one position, up to and including a sequence, with none left out.
func (s *stream) read(ctx context.Context, after Position, through uint64, take func(frame) error) error {
	for tries := 0; after.Sequence < through; {
		req := server.JSApiMsgGetRequest{Seq: after.Sequence + 1}
		fetch := s.fromLeader
		if tries != 1 {
			req.Batch = int(min(through-after.Sequence, readMessages))
			req.MaxBytes = readBytes
			fetch = s.fetch
		}
		found, err := fetch(ctx, req)
		if err == nil && len(found) == 0 {
			err = s.damage("messages %d to %d are missing", req.Seq, through)
		}
		for _, m := range found {
			var f frame
			if f, err = s.check(m, after); err != nil {
				break
			}
			if err := take(f); err != nil {
				return err
			}
			after, tries = f.Position, 0
		}
		if err == nil {
			continue
		}
		tries++
		if s.store.cfg.Cluster == nil || tries == replicaTries ||
			tries > 2 && (!IsDamage(err) || !wait.Pause(ctx, 20*time.Millisecond)) {
			return err
		}
	}
	return nil
}

// check returns a message's frame if that follows a position.
func (s *stream) check(m message, after Position) (frame, error) {
	if m.sequence != after.Sequence+1 {
		return frame{}, s.damage("messages %d to %d are missing", after.Sequence+1, m.sequence-1)
	}
	f, err := s.decode(m)
	if err == nil && f.Lineage != after.Lineage {
		err = s.damage("message %d belongs to another journal", m.sequence)
	}
	return f, err
}

// fromLeader gets one message, or none, from the stream's leader.
func (s *stream) fromLeader(ctx context.Context, req server.JSApiMsgGetRequest) ([]message, error) {
	ctx, cancel := s.attempt(ctx)
	defer cancel()
	body, err := json.Marshal(req)
	if err != nil {
		return nil, err
	}
	msg, err := s.store.server.conn.RequestWithContext(ctx, fmt.Sprintf(server.JSApiMsgGetT, s.name), body)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", s.name, err)
	}
	var res server.JSApiMsgGetResponse
	switch err := json.Unmarshal(msg.Data, &res); {
	case err != nil:
		return nil, err
	case res.Message != nil:
		return []message{{res.Message.Sequence, res.Message.Data}}, nil
	case res.Error != nil && res.Error.ErrCode != uint16(server.JSNoMessageFoundErr):
		return nil, fmt.Errorf("read %s: %w", s.name, res.Error)
	}
	return nil, nil
}

type message struct {
	sequence uint64
	data     []byte
}

func (s *stream) decode(m message) (frame, error) {
	f, err := decodeFrame(m.data)
	if err == nil && f.Sequence != m.sequence {
		err = fmt.Errorf("it was written as message %d", f.Sequence)
	}
	if err != nil {
		return frame{}, s.damage("message %d: %v", m.sequence, err)
	}
	return f, nil
}

// fetch makes one batched direct get. Unlike a consumer it leaves no state on the server, so it
// works on a full disk and has nothing to resume after a failure.
func (s *stream) fetch(ctx context.Context, req server.JSApiMsgGetRequest) (found []message, err error) {
	ctx, cancel := s.attempt(ctx)
	defer cancel()
	conn := s.store.server.conn
	body, err := json.Marshal(req)
	if err != nil {
		return nil, err
	}
	sub, err := conn.SubscribeSync(conn.NewInbox())
	if err != nil {
		return nil, err
	}
	defer func() { _ = sub.Unsubscribe() }() // fails only on a closed connection
	if err := conn.PublishRequest(fmt.Sprintf(server.JSDirectMsgGetT, s.name), sub.Subject, body); err != nil {
		return nil, err
	}
	for {
		msg, err := sub.NextMsgWithContext(ctx)
		if err != nil && len(found) > 0 {
			return found, nil
		}
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", s.name, err)
		}
		switch status := msg.Header.Get("Status"); status {
		case "":
		case "204", "404": // end of batch, nothing there
			return found, nil
		default:
			return nil, fmt.Errorf("read %s: %s %s", s.name, status, msg.Header.Get("Description"))
		}
		sequence, err := strconv.ParseUint(msg.Header.Get(jetstream.SequenceHeader), 10, 64)
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", s.name, err)
		}
		found = append(found, message{sequence, msg.Data})
	}
}
