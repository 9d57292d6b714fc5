package load

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/rungdb/rung/internal/child"
)

// AgainstFlags choose a server to run the same work on.
type AgainstFlags struct {
	Against string `enum:",valkey" default:"" placeholder:"valkey" help:"Also run on Valkey, with appendfsync always."`

	ValkeyServer string `placeholder:"PATH" help:"Default: valkey-server or redis-server on PATH."`
}

// ValkeyProtocol is RESP2. A request of several members is a pipeline of commands.
type ValkeyProtocol struct{ Address string }

var serverBanner = regexp.MustCompile(`(Valkey|Redis) version=([\d.]+)`)

// StartValkey starts a server that syncs every write.
func (c *Settings) StartValkey(ctx context.Context, program string) (_ *Target, err error) {
	if program == "" {
		if program, err = firstProgram("--valkey-server", "valkey-server", "redis-server"); err != nil {
			return nil, err
		}
	}
	port, err := child.FreePort()
	if err != nil {
		return nil, err
	}
	t := &Target{Name: "valkey", Protocol: ValkeyProtocol{"127.0.0.1:" + strconv.Itoa(port)}}
	if t.Dir, err = os.MkdirTemp(c.Dir, "rung-load-"); err != nil {
		return nil, err
	}
	process, err := child.Start(program, "--bind", "127.0.0.1", "--port", strconv.Itoa(port), "--dir", t.Dir,
		"--appendonly", "yes", "--appendfsync", "always", "--save", "")
	if err == nil {
		t.Processes = append(t.Processes, process)
		err = process.Await(ctx, func() bool { return strings.Contains(process.Log(), "Ready to accept connections") })
	}
	if err != nil {
		t.Close()
		return nil, err
	}
	if banner := serverBanner.FindStringSubmatch(process.Log()); banner != nil {
		t.Name = strings.ToLower(banner[1]) + " " + banner[2]
	}
	return t, nil
}

// Dial opens one connection.
func (p ValkeyProtocol) Dial(ctx context.Context) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", p.Address)
}

func (ValkeyProtocol) encode(dst []byte, o *op) []byte {
	switch o.kind {
	case KindTop:
		return appendRange(dst, 0, topSize)
	case KindPage:
		return appendRange(dst, o.offset, pageSize)
	}
	for i, member := range o.members {
		switch o.kind {
		case kindSet:
			dst = appendNumber(append(dst, "*4\r\n$4\r\nZADD\r\n$1\r\nb\r\n"...), o.amounts[i])
		case KindAdd:
			dst = appendNumber(append(dst, "*4\r\n$7\r\nZINCRBY\r\n$1\r\nb\r\n"...), o.amounts[i])
		default:
			dst = append(dst, "*3\r\n$8\r\nZREVRANK\r\n$1\r\nb\r\n"...)
		}
		dst = append(AppendID(append(dst, "$16\r\n"...), member), "\r\n"...)
	}
	return dst
}

func appendRange(dst []byte, offset, limit int) []byte {
	dst = appendNumber(append(dst, "*5\r\n$9\r\nZREVRANGE\r\n$1\r\nb\r\n"...), int64(offset))
	return append(appendNumber(dst, int64(offset+limit-1)), "$10\r\nWITHSCORES\r\n"...)
}

func appendNumber(dst []byte, n int64) []byte {
	var room [20]byte
	digits := strconv.AppendInt(room[:0], n, 10)
	dst = append(strconv.AppendInt(append(dst, '$'), int64(len(digits)), 10), "\r\n"...)
	return append(append(dst, digits...), "\r\n"...)
}

func (ValkeyProtocol) await(r *bufio.Reader, o *op) error {
	return readReplies(r, len(o.members), func(size int) error {
		_, err := r.Discard(size + len("\r\n"))
		return err
	})
}

// readReplies leaves the reading of each string to the caller.
func readReplies(r *bufio.Reader, replies int, readString func(size int) error) error {
	for ; replies > 0; replies-- {
		line, err := r.ReadSlice('\n')
		if err != nil {
			return err
		}
		if line[0] == ':' {
			continue
		}
		n, err := strconv.Atoi(string(bytes.TrimSpace(line[1:])))
		switch {
		case err != nil || n < 0:
			return fmt.Errorf("the reply is %q", line)
		case line[0] == '*':
			replies += n
		default:
			if err := readString(n); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p ValkeyProtocol) scores(ctx context.Context, each func(id string, score int64) error) error {
	const chunk = 10_000
	conn, err := p.Dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	r := bufio.NewReader(conn)
	for offset := 0; ctx.Err() == nil; offset += chunk {
		if _, err := conn.Write(appendRange(nil, offset, chunk)); err != nil {
			return err
		}
		var texts []string
		err := readReplies(r, 1, func(size int) error {
			text := make([]byte, size+len("\r\n"))
			_, err := io.ReadFull(r, text)
			texts = append(texts, string(text[:size]))
			return err
		})
		if err != nil || len(texts) == 0 {
			return err
		}
		for ; len(texts) >= 2; texts = texts[2:] {
			score, err := strconv.ParseFloat(texts[1], 64)
			if err := errors.Join(err, each(texts[0], int64(score))); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}
