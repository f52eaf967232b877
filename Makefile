# docs/development.md describes the targets. Each installs what it lacks, and says so.
SHELL := /bin/bash
export PATH := $(shell scripts/tools-dir)/bin:$(PATH):/usr/sbin:/sbin
# One set of flags everywhere, so that the targets share Go's build cache. Nothing here keeps debug information.
export GOFLAGS += -trimpath -buildvcs=false -gcflags=all=-dwarf=false
# The compiler and the linters are quicker with more memory. The product must not inherit this.
ROOMY = GOGC=300
RACE = $(filter -race,$(TESTFLAGS))

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
BUILD = $(ROOMY) CGO_ENABLED=0 go build -ldflags '-s -w -X cocoon-macos/internal/cli.version=$(VERSION) -X cocoon-macos/internal/node.version=$(VERSION)'
BENCH = go test ./bench -run '^$$' -bench . -benchtime 1x -timeout 3h

.PHONY: build cli run test test-tools test-compile test-macos soak fleet-demo bench bench-pull lint dist check-install clean

build:
	@scripts/install go console
	$(BUILD) -o bin/ ./cmd/...

cli:
	@scripts/install go
	$(BUILD) -o bin/ ./cmd/cocoon-macos

run: cli
	@scripts/install runtime $(if $(IMAGE),,standin)
	@scripts/run

# Many tests wait for a guest's timer or a back-off, so more packages run at once than there are cores.
# The slowest packages start first, so that none of them runs alone at the end.
TEST_PACKAGES_AT_ONCE = $(shell echo $$(($$(getconf _NPROCESSORS_ONLN) + 1)))
SLOW_TESTS = $(if $(filter Linux,$(shell uname)),./test/fleet) ./test/faults ./test/lazy ./test/api ./test/mcp ./test/guest ./test/network ./test/snapshots ./test/lifecycle ./test/suspend ./test/mounts ./test/build ./test/runner/...

# Go's cache of results cannot tell that a binary which a test builds has changed, hence -count 1.
test:
	@scripts/install go cgo console
	@$(MAKE) -s -j2 test-tools test-compile
	go test -count 1 -timeout 30m -vet=off -p $(TEST_PACKAGES_AT_ONCE) $(TESTFLAGS) $(SLOW_TESTS) ./test/... ./...

test-tools:
	scripts/install runtime standin test clients browser kubernetes
	test/standin/build.sh one-cpu >/dev/null

test-compile:
	$(ROOMY) go list $(RACE) -export -test -deps ./... >/dev/null

test-macos: cli
	@scripts/install runtime
	@scripts/test-macos

soak:
	@scripts/install go runtime test
	go test ./test/faults -run '^TestKills$$' -count 1 -v -timeout 0 -kills $(or $(KILLS),5000) -seed $(or $(SEED),$$RANDOM)

fleet-demo: export COCOON_MACOS_REQUIRE_KUBERNETES = 1
fleet-demo:
	@scripts/install go runtime standin kubernetes
	@echo "The first run compiles Kubernetes' client, which takes a few minutes."
	@cd test/fleet && CGO_ENABLED=0 go test -count 1 -timeout 20m -run '^TestFleet$$/^proof$$' -demo

bench:
	@scripts/install go runtime standin test kubernetes
	$(BENCH) -skip '^BenchmarkPull'

bench-pull:
	@scripts/install go runtime bench
	$(BENCH) -bench '^BenchmarkPull'

# With the TESTFLAGS of `make test`, it compiles nothing a second time.
lint:
	@scripts/install go $(if $(RACE),cgo) lint
	@unformatted=$$(gofumpt -l .) && [[ ! $$unformatted ]] || { echo "run gofumpt -w on:" $$unformatted; exit 1; }
	$(ROOMY) go vet $(RACE) ./...
	$(ROOMY) GOOS=linux GOFLAGS='$(GOFLAGS) $(RACE)' golangci-lint run
	$(ROOMY) GOOS=darwin golangci-lint run

dist: build
	scripts/dist '$(VERSION)'

check-install: dist
	@scripts/install standin fresh
	scripts/check-install

clean:
	rm -rf bin dist internal/api/console/static/novnc
