GO      ?= go
PREFIX  ?=
# Where `go install` would put them, unless PREFIX is given.
BINDIR  ?= $(if $(PREFIX),$(PREFIX)/bin,$(or $(shell $(GO) env GOBIN),$(shell $(GO) env GOPATH)/bin))
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
# The race detector needs a C compiler; without one the tests run without it.
RACE    ?= $(if $(filter 1,$(shell $(GO) env CGO_ENABLED)),$(if $(shell command -v $$($(GO) env CC)),-race))
PLATFORMS ?= linux-amd64 linux-arm64 darwin-amd64 darwin-arm64

BUILD := CGO_ENABLED=0 $(GO) build -trimpath -ldflags '-X github.com/rungdb/rung/internal/flags.Version=$(VERSION)'
LINT  := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

.PHONY: build run demo cluster regions install dist test test-outer drill sim sim-planted vet lint proto clean bin/rungd bin/rung bin/rung-load

build: bin/rungd bin/rung bin/rung-load

bin/rungd:
	$(BUILD) -o $@ ./cmd/node
bin/rung:
	$(BUILD) -o $@ ./cmd/rung
bin/rung-load:
	$(BUILD) -o $@ ./loadtest

run: bin/rungd
	exec bin/rungd $(ARGS)

cluster regions: bin/rungd
	exec deploy/local.sh $@ $(ARGS)

demo: build
	exec bin/rung-load demo $(ARGS)

dist:
	rm -rf dist
	set -e; for platform in $(PLATFORMS); do \
	  name=rung-$(VERSION)-$$platform; mkdir -p dist/$$name; \
	  for program in rungd:cmd/node rung:cmd/rung rung-load:loadtest; do \
	    GOOS=$${platform%-*} GOARCH=$${platform#*-} $(BUILD) -o dist/$$name/$${program%:*} ./$${program#*:}; \
	  done; \
	  cp -R README.md CHANGELOG.md docs deploy examples dist/$$name; \
	  tar -C dist -czf dist/$$name.tar.gz $$name; rm -r dist/$$name; \
	done
	cd dist && $(if $(shell command -v sha256sum),sha256sum,shasum -a 256) *.tar.gz >SHA256SUMS

install: build
	mkdir -p '$(DESTDIR)$(BINDIR)'
	install bin/rungd bin/rung bin/rung-load '$(DESTDIR)$(BINDIR)'

# These tests drive a browser, or download client generators. They run apart, and without the race detector.
OUTER_TESTS := ^(TestConsole|TestGeneratedClients)

test:
	$(GO) test $(RACE) -count=1 -parallel 4 -skip '$(OUTER_TESTS)' ./...

test-outer:
	$(GO) test -count=1 -parallel 3 -run '$(OUTER_TESTS)' ./e2e

# A short form of every fault drill.
drill: build
	bin/rung-load drill --short $(ARGS)

# Runs the simulator on SEEDS seeds, from FIRST on.
SEEDS ?= 1000
FIRST ?= 1
sim:
	$(GO) test -count=1 -timeout 0 -v ./sim -run TestPromises -first $(FIRST) -seeds $(SEEDS)

# Shows that the simulator catches faults that are planted in the real code.
sim-planted:
	$(GO) test -count=1 -v ./sim -run TestPlantedFaultsAreCaught -planted

vet:
	$(GO) vet ./...

lint:
	$(GO) run $(LINT) run

# Needs protoc.
proto:
	$(GO) build -o bin/protoc-gen-go google.golang.org/protobuf/cmd/protoc-gen-go
	$(GO) build -o bin/protoc-gen-go-grpc google.golang.org/grpc/cmd/protoc-gen-go-grpc
	protoc --plugin=bin/protoc-gen-go --plugin=bin/protoc-gen-go-grpc -I internal \
	  --go_out=internal --go_opt=paths=source_relative \
	  --go-grpc_out=internal --go-grpc_opt=paths=source_relative,require_unimplemented_servers=false \
	  internal/stored/*.proto internal/wire/*.proto

clean:
	rm -rf bin dist
