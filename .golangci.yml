version: "2"
run:
  tests: true
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - forbidigo
    - gocritic
    - lll
    - misspell
    - nilerr
    - nolintlint
    - predeclared
    - revive
    - unconvert
    - usestdlibvars
  settings:
    lll:
      line-length: 120
      tab-width: 4
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^time\.(Now|Since|Until|After|AfterFunc|Sleep|Tick|NewTimer|NewTicker)$
          msg: take the time from an env.Env
        - pattern: ^rand\.(N|Int\w*|Uint\w*|Float\w*|Perm|Shuffle|Read|Text)$
          msg: take random numbers from an env.Env
    # Each rule lists what a layer may import of Rung. docs/architecture.md describes the layers.
    depguard:
      rules:
        ranking:
          files: ["${base-path}/ranking/**", "${base-path}/memory/**", "${base-path}/clock/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/rungdb/rung/internal/
          deny:
            - { pkg: github.com/rungdb/rung, desc: imports point downward }
        board:
          files: ["${base-path}/board/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/rungdb/rung/internal/
            - github.com/rungdb/rung/board
            - github.com/rungdb/rung/ranking
            - github.com/rungdb/rung/clock
          deny:
            - { pkg: github.com/rungdb/rung, desc: imports point downward }
        storage:
          files: ["${base-path}/journal/**", "${base-path}/history/**", "${base-path}/replica/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/rungdb/rung/journal
            - github.com/rungdb/rung/internal/
            - github.com/rungdb/rung/board
            - github.com/rungdb/rung/ranking
            - github.com/rungdb/rung/memory
            - github.com/rungdb/rung/clock
          deny:
            - { pkg: github.com/rungdb/rung, desc: imports point downward }
        query:
          files: ["${base-path}/query/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/rungdb/rung/internal/
            - github.com/rungdb/rung/board
            - github.com/rungdb/rung/ranking
            - github.com/rungdb/rung/memory
            - github.com/rungdb/rung/clock
          deny:
            - { pkg: github.com/rungdb/rung, desc: imports point downward }
        actors:
          files: ["${base-path}/actors/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/rungdb/rung/internal/
            - github.com/rungdb/rung/board
            - github.com/rungdb/rung/ranking
            - github.com/rungdb/rung/memory
            - github.com/rungdb/rung/clock
            - github.com/rungdb/rung/journal
            - github.com/rungdb/rung/replica
            - github.com/rungdb/rung/query$
          deny:
            - { pkg: github.com/rungdb/rung, desc: imports point downward }
        cluster:
          files: ["${base-path}/cluster/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/rungdb/rung/internal/
            - github.com/rungdb/rung/board
            - github.com/rungdb/rung/ranking
            - github.com/rungdb/rung/memory
            - github.com/rungdb/rung/clock
            - github.com/rungdb/rung/journal
            - github.com/rungdb/rung/actors
            - github.com/rungdb/rung/cluster
          deny:
            - { pkg: github.com/rungdb/rung, desc: imports point downward }
        jobs:
          files: ["${base-path}/query/parts/**", "${base-path}/query/reads/**", "${base-path}/regions/**", "${base-path}/seasons/**", "${base-path}/leagues/**", "${base-path}/trash/**", "${base-path}/audit/**", "${base-path}/backup/**", "${base-path}/verify/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/rungdb/rung/internal/
            - github.com/rungdb/rung/board
            - github.com/rungdb/rung/ranking
            - github.com/rungdb/rung/memory
            - github.com/rungdb/rung/clock
            - github.com/rungdb/rung/journal
            - github.com/rungdb/rung/history
            - github.com/rungdb/rung/query
            - github.com/rungdb/rung/actors
            - github.com/rungdb/rung/cluster/routing
            - github.com/rungdb/rung/cluster/transport
            - github.com/rungdb/rung/regions
            - github.com/rungdb/rung/backup
          deny:
            - { pkg: github.com/rungdb/rung, desc: imports point downward }
        callers:
          files: ["${base-path}/api/**", "${base-path}/ingest/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/rungdb/rung/internal/
            - github.com/rungdb/rung/board
            - github.com/rungdb/rung/memory
            - github.com/rungdb/rung/query
            - github.com/rungdb/rung/service
            - github.com/rungdb/rung/seasons
            - github.com/rungdb/rung/leagues
            - github.com/rungdb/rung/audit
            - github.com/rungdb/rung/verify
            - github.com/rungdb/rung/backup/queues
            - github.com/rungdb/rung/history
            - github.com/rungdb/rung/journal$
            - github.com/rungdb/rung/api
            - github.com/rungdb/rung/client
            - github.com/rungdb/rung/console
          deny:
            - { pkg: github.com/rungdb/rung, desc: imports point downward }
        client:
          files: ["${base-path}/client/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/rungdb/rung/internal/
          deny:
            - { pkg: github.com/rungdb/rung, desc: imports point downward }
        no-protobuf:
          files: ["${base-path}/api/**", "${base-path}/ingest/**", "${base-path}/service/**", "${base-path}/query/*.go", "${base-path}/query/reads/**", "!$test"]
          deny:
            - { pkg: google.golang.org/protobuf, desc: use Go types }
            - { pkg: google.golang.org/grpc, desc: use Go types }
            - { pkg: github.com/rungdb/rung/internal/stored, desc: use Go types }
            - { pkg: github.com/rungdb/rung/internal/wire, desc: use Go types }
        only-journal:
          files: ["!${base-path}/journal/**", "!${base-path}/sim/**"]
          deny:
            - { pkg: go.etcd.io/raft, desc: only the journal knows its engines }
            - { pkg: github.com/cockroachdb/pebble, desc: only the journal knows its engines }
        no-http:
          files: ["${base-path}/service/**"]
          deny:
            - { pkg: net/http, desc: the service has no transport }
            - { pkg: github.com/valyala/fasthttp, desc: the service has no transport }
            - { pkg: github.com/rungdb/rung/api, desc: the service has no transport }
            - { pkg: github.com/rungdb/rung/ingest, desc: the service has no transport }
    errcheck:
      exclude-functions:
        - fmt.Fprintf
        - fmt.Fprintln
    gocritic:
      disabled-checks:
        - appendAssign # answers are appended to a reused buffer
    usestdlibvars:
      http-method: false
      http-status-code: false
  exclusions:
    generated: strict
    presets:
      - std-error-handling
    rules:
      # Programs, tests and the client run on the machine's own clock.
      - linters: [forbidigo]
        path: _test\.go$|^(cmd|client|loadtest|internal/(child|env))/
formatters:
  enable:
    - gofmt
