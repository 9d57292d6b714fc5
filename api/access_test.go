package api

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/nodetest"
)

// admitted lists, for each set of callers, the routes that let exactly those in. The scoped key is an admin's, and it
// and the player's token are for the board "mine".
var admitted = map[string]string{
	"nobody reader writer admin backup metrics scoped player": "console consoleFile health ready openapi",
	"reader writer admin backup metrics scoped player":        "getCaller",
	"reader writer admin scoped player": `getMember getTop getAround lookup count watch memberHistory rankOfScore
		listTeams getTeam getLeague`,
	"reader writer admin scoped": `rankList export listBoards getBoard listPeriods getCounter listCounters getCohort
		getMemberPage`,
	"reader writer admin":         "getCluster listTemplates getTemplate",
	"reader writer admin metrics": "metrics",
	"writer admin scoped": `writeScores writeScoresToBoards writeBatch writeBatchToBoards rankUpdate visit
		putSegments claim`,
	"writer admin": "putProfile deleteProfile",
	"admin backup": "backup",
	"admin scoped": `deleteMember putBoard deleteBoard renameBoard replaceBoard closePeriod memberEvents listChanges
		exportEvents void listAnomalies putCounter deleteCounter putTier undeleteBoard finalizePeriod disqualify
		reinstate listClaims listEvents recompute getJob`,
	"admin": `erase getReceipt reconcile getReport listHidden hide unhide verify verifyFiles checkpoint restore profile
		exportMember putTemplate deleteTemplate listErasures liftErasure block unblock getBlock restoreBoard
		getMemberStatus`,
}

// token signs a player's token, after change has had its way with the claims.
func (s *testServer) token(method jwt.SigningMethod, change func(jwt.MapClaims)) string {
	claims := jwt.MapClaims{"sub": "ana", "exp": s.node.Time.Now().Add(time.Hour).Unix(), "boards": []string{"mine"}}
	if change != nil {
		change(claims)
	}
	token := jwt.NewWithClaims(method, claims)
	signed, err := token.SignedString([]byte(tokenSecret))
	if method == jwt.SigningMethodNone {
		signed, err = token.SignedString(jwt.UnsafeAllowNoneSignatureType)
	}
	nodetest.Must(s.t, err)
	return signed
}

// send makes a request without a body, and gives the answer before its body has been read.
func (s *testServer) send(bearer, method, path string) *http.Response {
	sent, err := http.NewRequestWithContext(s.t.Context(), method, s.url+path, http.NoBody)
	nodetest.Must(s.t, err)
	sent.Close = true
	if bearer != "" {
		sent.Header.Set("Authorization", "Bearer "+bearer)
	}
	response, err := http.DefaultClient.Do(sent)
	nodetest.Must(s.t, err)
	return response
}

func (s *testServer) status(bearer, method, path string) int {
	response := s.send(bearer, method, path)
	defer response.Body.Close()
	return response.StatusCode
}

func TestEachRouteAdmitsItsCallersAlone(t *testing.T) {
	s := startServer(t)
	bearers := map[string]string{"nobody": "", "player": s.token(jwt.SigningMethodHS256, nil)}
	for _, name := range strings.Fields("reader writer admin backup metrics scoped") {
		bearers[name] = name + "-0123456789abcdef"
	}
	callersOf := map[string][]string{}
	for callers, ids := range admitted {
		for id := range strings.FieldsSeq(ids) {
			callersOf[id] = strings.Fields(callers)
		}
	}
	placeholder := regexp.MustCompile(`\{\w+\}`)
	for _, r := range routes() {
		if callersOf[r.id] == nil {
			t.Errorf("the route %s has no row", r.id)
			continue
		}
		// The unknown parameter stops a request that is let in before it does anything.
		path := placeholder.ReplaceAllString(strings.ReplaceAll(r.path, "{member}", "ana"), "mine") + "?unknown=1"
		for caller, bearer := range bearers {
			status := s.status(bearer, r.method, path)
			refused := status == http.StatusUnauthorized || status == http.StatusForbidden
			if refused == slices.Contains(callersOf[r.id], caller) {
				t.Errorf("%s answers %s with %d", r.id, caller, status)
			}
			if limited := caller == "scoped" || caller == "player"; limited && strings.Contains(r.path, "{board}") {
				other := strings.Replace(path, "mine", "theirs", 1)
				if status := s.status(bearer, r.method, other); status != http.StatusForbidden {
					t.Errorf("%s answers %s with %d for another board", r.id, caller, status)
				}
			}
		}
	}
}

func TestAScopedKeyLearnsNothingOfOtherBoards(t *testing.T) {
	s := startServer(t)
	for _, name := range []string{"mine", "theirs"} {
		s.node.Define(&board.Definition{Name: name})
		s.expect("admin", fmt.Sprintf(`POST /v1/boards/%s/scores {"member":"ana","add":1,"user":"u"}`, name), "200 ")
	}
	for _, path := range []string{
		"/v1/boards", "/v1/members/ana", "/v1/members/ana/events", "/v1/changes", "/v1/events/export",
		"/v1/events?user=u",
	} {
		s.expect("admin", "GET "+path, "200 ", "theirs")
		response := s.send("scoped-0123456789abcdef", http.MethodGet, path)
		body, err := io.ReadAll(response.Body)
		nodetest.Must(t, err)
		nodetest.Must(t, response.Body.Close())
		if text := string(body); strings.Contains(text, "theirs") || !strings.Contains(text, "mine") {
			t.Errorf("%s shows %s", path, text)
		}
		s.node.Time.Advance(time.Second)
	}
	s.expect("scoped", `POST /v1/scores [{"board":"theirs","member":"ana","add":1}]`, "forbidden")
	s.expect("scoped", `POST /v1/boards/mine/rename {"to":"other"}`, "403 ")
	s.expect("admin", "GET /v1/boards/theirs/members/ana", `"score":1,`)
}

func TestAFaultyTokenIsRefused(t *testing.T) {
	s := startServer(t)
	s.expect("writer", `POST /v1/boards/mine/scores [{"member":"ana","add":1},{"member":"bo","add":1}]`, "200 ")
	good := s.token(jwt.SigningMethodHS256, nil)
	for name, token := range map[string]string{
		"unsigned":          s.token(jwt.SigningMethodNone, nil),
		"another algorithm": s.token(jwt.SigningMethodHS512, nil),
		"expired":           s.token(jwt.SigningMethodHS256, func(c jwt.MapClaims) { c["exp"] = 1 }),
		"without exp":       s.token(jwt.SigningMethodHS256, func(c jwt.MapClaims) { delete(c, "exp") }),
		"without sub":       s.token(jwt.SigningMethodHS256, func(c jwt.MapClaims) { delete(c, "sub") }),
	} {
		if status := s.status(token, http.MethodGet, "/v1/boards/mine/top"); status != http.StatusUnauthorized {
			t.Errorf("a token that is %s gets %d", name, status)
		}
	}
	for member, want := range map[string]int{"ana": http.StatusOK, "bo": http.StatusForbidden} {
		if status := s.status(good, http.MethodGet, "/v1/boards/mine/members/"+member); status != want {
			t.Errorf("ana's token gets %d for the rank of %s", status, member)
		}
	}
}

func TestAWatchEndsWithItsToken(t *testing.T) {
	s := startServer(t)
	s.node.Define(&board.Definition{Name: "mine"})
	token := s.token(jwt.SigningMethodHS256, func(c jwt.MapClaims) { c["exp"] = s.node.Time.Now().Unix() + 3 })
	response := s.send(token, http.MethodGet, "/v1/boards/mine/watch")
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		t.Fatalf("the watch is answered with %d", response.StatusCode)
	}
	s.node.Time.Advance(4 * time.Second)
	patience := time.AfterFunc(time.Minute, func() { _ = response.Body.Close() })
	_, _ = io.Copy(io.Discard, response.Body)
	if !patience.Stop() {
		t.Error("the watch outlives its token")
	}
}

func TestFailedSignInsAreLimitedByAddress(t *testing.T) {
	s := startServer(t)
	s.expect("reader", "GET /v1/me", "200 ", `"name":"reader"`)
	for range 20 {
		s.expect("stranger", "GET /v1/me", "401 ")
	}
	s.expect("stranger", "GET /v1/me", "429 ")
	s.expect("reader", "GET /metrics", "200 ", "rung_failed_sign_ins_total 21")
}
