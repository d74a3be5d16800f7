# make test    the plain tests of every module; needs only Go
# make test-all  the rest: the race runs, the checked and portable builds and the fault labs
# make test-ktls  the tests of kernel TLS, under qemu; see .ci/ktls
# make test-arm64, test-windows  tests under qemu-user and Wine; PKGS names other packages
# make lint    golangci-lint, go vet and go build for each system; xtcvet
# make bench   goxtc beside its peers; for flags, make bench ARGS=-h
# make bench-io  each way of sending, from 64 B to 10 MiB; flags in ARGS too
# make soak    the example services under faults, for SOAK
# make api     bring docs/api.txt up to date
# make fuzz    each fuzz target for FUZZTIME
# make tidy    go mod tidy in each module

GO       ?= go
FUZZTIME ?= 10s
SOAK     ?= 10m
SYSTEMS  ?= linux darwin windows
MODULES  ?= $(sort $(dir $(shell find . -name go.mod -not -path '*/testdata/*' -not -path './.*')))

# each runs a command in every module or those given, and fails at the end if any run did.
each = status=0; for m in $(or $(2),$(MODULES)); do (cd $$m && echo "== $$m: "'$(1)' && $(1)) || status=1; done; exit $$status

# A race-checked program otherwise sleeps for a second at its exit.
export GORACE ?= atexit_sleep_ms=0

# make lint runs go vet.
TEST = $(GO) test -count=1 -timeout=5m -vet=off

.PHONY: test test-all test-checked test-race test-long test-ktls test-portable test-arm64 test-windows lint bench bench-io soak api fuzz tidy
.NOTPARALLEL:

# Under -race each process gets a goroutine, which exposes races between
# processes. With the tag xtcworkers the detector checks the workers instead.
ON_WORKERS = ./xtc ./proc ./svr ./pg ./chan ./net ./fsm ./sup ./node ./batch ./internal/core

# The other modules take minutes to compile with the detector. RACED='$(MODULES)' races them too.
RACED ?= ./ ./cluster/ ./durable/postgres/ ./otelxtc/ ./ws/

# The packages that only read source code or compare codecs have no use for the detector.
CONCURRENT = $$($(GO) list ./... | grep -v -e /cmd/xtcvet -e /internal/repotest -e /bench/codecs)

test:
	@$(call each,$(TEST) ./...)

test-all: test-checked test-portable test-race test-long

test-checked:
	$(TEST) -tags xtccheck,xtcportable ./xtc ./pg ./svr ./internal/core ./internal/sched ./examples/broker

test-race:
	@if why=$$($(GO) test -race -run=NONE ./internal/text 2>&1); then \
		($(call each,$(TEST) -race $(CONCURRENT),$(RACED))) && \
		$(TEST) -race -tags xtcworkers $(ON_WORKERS); \
	else \
		echo "The race detector does not work here, so its two runs are left out: $$why"; \
		test "$$XTC_REQUIRE_TOOLS" != 1; \
	fi

# The packages whose tests do more when testenv.Long is set, such as the fault labs.
LONG = $(sort $(dir $(shell grep -rlE --include='*_test.go' 'testenv\.(Need)?Long' .)))

test-long:
	@status=0; for dir in $(LONG); do (cd $$dir && XTC_TEST_LONG=1 $(TEST)) || status=1; done; exit $$status

test-ktls:
	@GO=$(GO) bash .ci/ktls $(value ARGS)

# See .ci/systems. Compiling for another system is slow, so by default each runs only the
# packages whose code differs there, and those that exercise it most.
ON_MACOS   = ./net ./tls ./aio ./xproc ./batch
ON_ARM64   = ./internal/gid ./internal/park ./internal/sched ./internal/mailbox ./internal/core ./svr
ON_WINDOWS = ./svr ./net ./aio ./xproc
SYSTEM     = GO=$(GO) bash .ci/systems $(1) -count=1 -timeout=10m -vet=off $(or $(PKGS),$(2))

test-portable:
	@$(call SYSTEM,portable,$(ON_MACOS))

test-arm64:
	@$(call SYSTEM,arm64,$(ON_ARM64))

test-windows:
	@$(call SYSTEM,windows,$(ON_WINDOWS))

# On the other systems, golangci-lint reads only the packages whose files differ there.
# Nothing built for those is run, so the compiler is spared its optimisations.
UNOPTIMISED = "$$($(GO) env GOFLAGS) '-gcflags=all=-N -l -dwarf=false'"
# Two linters read the source of every dependency, which is worth it on one system only.
WITHOUT_FACTS = --disable=govet,staticcheck
# A module that is only tests has no source to build for another system.
WITH_SOURCE = $(filter-out ./examples/rexis/goredis/,$(MODULES))
VARYING = $$($(GO) list -f '{{if .IgnoredGoFiles}}{{.Dir}}{{end}}' ./...)

# The linters spend a fifth of their time collecting garbage otherwise.
lint: export GOGC ?= 400
lint:
	@command -v golangci-lint >/dev/null || { echo "make lint needs golangci-lint v2 on PATH"; exit 1; }
	@$(call each,golangci-lint run ./...)
	@for os in $(SYSTEMS); do for m in $(WITH_SOURCE); do ( \
		cd $$m && export GOOS=$$os && echo "== $$m: build, vet and lint for $$os" && \
		if [ $$os != $$($(GO) env GOHOSTOS) ]; then export GOFLAGS=$(UNOPTIMISED); fi && \
		$(GO) build -o /dev/null ./... && $(GO) vet ./... && varying=$(VARYING) && \
		if [ -n "$$varying" ] && [ $$os != $$($(GO) env GOHOSTOS) ]; then golangci-lint run $(WITHOUT_FACTS) $$varying; fi \
	) || exit 1; done; done
	@dir=$$(mktemp -d) && trap 'rm -rf "$$dir"' EXIT && $(GO) build -o "$$dir/" ./cmd/xtcvet && \
		($(call each,$$dir/xtcvet ./...))

# The durable servers' rows need databases, and have a command of their own: ARGS=durable.
bench:
ifneq ($(firstword $(ARGS)),durable)
	@$(GO) -C bench run . $(value ARGS)
endif
ifeq ($(filter-out durable,$(firstword $(ARGS))),)
	@$(GO) -C examples/bank run ./bench $(wordlist 2,99,$(value ARGS))
endif

bench-io:
	@$(GO) -C bench run ./io $(value ARGS)

soak:
	$(GO) run ./examples/soak -for $(SOAK)

api:
	$(TEST) ./internal/repotest -run TestAPIKeepsItsPromises -record $(value ARGS)

# go test fuzzes one target at a time. -list prints a package's targets, then its ok line.
fuzz:
	@for m in $(MODULES); do \
		list=$$($(GO) -C $$m test -list '^Fuzz' ./...) || { echo "$$list"; exit 1; }; \
		targets=; \
		echo "$$list" | while read -r first pkg _; do \
			case $$first in \
			Fuzz*) targets="$$targets $$first";; \
			ok) for t in $$targets; do \
					echo "== $$pkg: $$t"; \
					$(GO) -C $$m test -run=NONE -fuzz="^$$t\$$" -fuzztime=$(FUZZTIME) $$pkg || exit 1; \
				done; targets=;; \
			esac; \
		done || exit 1; \
	done

tidy:
	@$(call each,$(GO) mod tidy)
