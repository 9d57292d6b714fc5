package api

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/rungdb/rung/api/keys"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/nodetest"
)

const testKeys = `read reader-0123456789abcdef reader
write writer-0123456789abcdef writer
admin admin-0123456789abcdef admin
backup backup-0123456789abcdef backup
metrics metrics-0123456789abcdef metrics
admin scoped-0123456789abcdef scoped boards=mine
`

const tokenSecret = "a secret of thirty-two bytes or more"

// testServer is a server and its node in the test's own process.
type testServer struct {
	t    *testing.T
	node *nodetest.Node
	url  string
}

func startServer(t *testing.T) *testServer {
	// Sockets take their deadlines from the fake clock, so it must not be behind the real one.
	node := nodetest.Start(t, nodetest.Options{At: time.Now().Add(time.Hour)})
	file, err := keys.Parse(testKeys)
	nodetest.Must(t, err)
	ring := keys.NewRing(keys.Rates{})
	ring.Replace(file)
	tokens := keys.NewTokens()
	nodetest.Must(t, tokens.Replace(tokenSecret))
	tcp, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	nodetest.Must(t, err)
	cluster := node.Config.Cluster
	server := New(node.Wiring, tcp, Config{
		Keys: ring, Tokens: tokens, UserReadRate: 2, Users: node.Config.Users,
		Memory: cluster.Actors.Memory, Env: cluster.Env, Logger: cluster.Logger, Metrics: node.Metrics,
	})
	ctx, stop := context.WithCancel(context.WithoutCancel(t.Context()))
	ended := make(chan error)
	go func() { ended <- server.Run(ctx) }()
	t.Cleanup(func() {
		stop()
		nodetest.Must(t, <-ended)
	})
	return &testServer{t: t, node: node, url: "http://" + tcp.Addr().String()}
}

// expect sends a request such as "GET /path" or "POST /path BODY", as the key of a name and for the user u. The
// answer, written as "STATUS BODY", must contain all the wanted texts.
func (s *testServer) expect(keyName, request string, wanted ...string) {
	s.t.Helper()
	fields := append(strings.SplitN(request, " ", 3), "")
	sent, err := http.NewRequestWithContext(s.t.Context(), fields[0], s.url+fields[1], strings.NewReader(fields[2]))
	nodetest.Must(s.t, err)
	sent.Close = true
	sent.Header.Set(userHeader, "u")
	if keyName != "" {
		sent.Header.Set("Authorization", "Bearer "+keyName+"-0123456789abcdef")
	}
	response, err := http.DefaultClient.Do(sent)
	nodetest.Must(s.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	nodetest.Must(s.t, err)
	answer := fmt.Sprint(response.StatusCode, " ", string(body))
	for _, text := range wanted {
		if !strings.Contains(answer, text) {
			s.t.Errorf("%s is answered with %s, which lacks %s", request, answer, text)
		}
	}
}

func TestEventsAreWrittenAndReadBack(t *testing.T) {
	s := startServer(t)
	s.expect("writer", `POST /v1/boards/b/scores?rank=true [{"member":"a/b","add":2},{"member":"c","add":0.00001}]`,
		"207 ", `{"member":"a/b","score":2,"outcome":"applied","rank":1,"created":true}`, `"code":"excess_digits"`)
	s.expect("reader", "GET /v1/boards/b/members/a%2Fb", "200 ", `"rank":1`, `"total":1`)
	s.expect("reader", "GET /v1/boards/b/export", "200 rank,member,score,at\n1,a/b,2,")
}

func TestAMalformedRequestChangesNothing(t *testing.T) {
	s := startServer(t)
	s.expect("writer", `POST /v1/boards/b/scores [{"member":"a","add":1},{"member":"b"}]`, "400 ", "index 1")
	s.expect("writer", `POST /v1/boards/b/scores?rnak=true {"member":"a","add":1}`, "400 ", "rnak")
	s.expect("reader", "GET /v1/boards/b/top", "404 ", "board_not_found")
}

func TestAKeyNeedsItsRouteRoleUnlessTheBoardIsPublic(t *testing.T) {
	s := startServer(t)
	s.node.Define(&board.Definition{Name: "open", Public: true})
	s.node.Define(&board.Definition{Name: "closed"})
	s.expect("", "GET /v1/boards/open/top", "200 ")
	s.expect("", "GET /v1/boards/open/top?consistency=strong", "401 ")
	s.expect("", "GET /v1/boards/closed/top?nonsense=1", "401 ")
	s.expect("stranger", "GET /v1/boards/open/top", "401 ")
	s.expect("reader", `POST /v1/boards/open/scores {"member":"a","add":1}`, "403 ")
	s.expect("writer", "DELETE /v1/boards/open", "403 ")
}

func TestOnlyACallerWithAKeySpendsAUsersAllowance(t *testing.T) {
	s := startServer(t)
	s.node.Define(&board.Definition{Name: "b", Public: true})
	for range 5 {
		s.expect("", "GET /v1/boards/b/top", "200 ")
	}
	for _, want := range []string{"200 ", "200 ", "429 "} {
		s.expect("reader", "GET /v1/boards/b/top", want)
	}
	s.node.Time.Advance(time.Second)
	s.expect("reader", "GET /v1/boards/b/top", "200 ")
}
