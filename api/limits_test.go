package api

import (
	"fmt"
	"testing"

	"github.com/valyala/fasthttp"
)

func TestACallerWithoutAKeySpendsNobodysAllowance(t *testing.T) {
	rates := Rates{UserReads: 1, MaxUsers: 4}
	server := &Server{cfg: Config{Rates: rates}, limits: newLimits(rates)}
	read := func(user string, anonymous bool) error {
		c := &call{Server: server, req: new(fasthttp.RequestCtx), route: &route{role: roleRead}, anonymous: anonymous}
		c.req.Request.Header.Set(userHeader, user)
		return c.limitRequest()
	}
	for i := range 400 {
		if err := read(fmt.Sprint("u", i%10), true); err != nil {
			t.Fatalf("one caller without a key spent another's allowance: %v", err)
		}
	}
	if remembered := server.limits.users.Len(); remembered != 0 {
		t.Errorf("callers without a key hold %d places in the table of allowances", remembered)
	}
	for i := range 10 {
		if err := read(fmt.Sprint("u", i), false); err != nil {
			t.Errorf("the first read with a key for u%d: %v", i, err)
		}
	}
	if remembered := server.limits.users.Len(); remembered != rates.MaxUsers {
		t.Errorf("%d users are remembered, want %d", remembered, rates.MaxUsers)
	}
}
