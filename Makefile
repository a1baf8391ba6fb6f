# `make` leaves prof.so, prof_module.so and prof in $(BUILD). CONTRIBUTING.md describes the other targets.
PHP_CONFIG ?= php-config
BUILD ?= build
CARGO ?= cargo
CARGO_TARGET_DIR ?= target
PROF_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/prof
PHP_VERSIONS ?= 7.4 8.0 8.1 8.2 8.4 8.5 8.4-zts 8.4-debug 8.4-musl
FUZZ_SECONDS ?= 60
# SETUP=true installs nothing.
SETUP ?= scripts/setup
# Passed on to the test runner, the suite runner or the benchmarks: make bench ARGS="--quick trace"
ARGS ?=

export PHP_CONFIG PROF_CACHE
export PROF_BUILD := $(abspath $(BUILD))
# The last two are where scripts/setup may put tools.
export PATH := $(PATH):$(HOME)/.cargo/bin:$(PROF_CACHE)/tools/bin

# A PHP for another libc than this machine's, such as 8.4-musl, sets these in a file beside its php-config.
CROSS_TARGET =
CROSS_ENV =
-include $(wildcard $(PHP_CONFIG).mk)
# Rust links musl statically by default, which makes no shared library and lets bindgen load no libclang.
is_musl = $(findstring musl,$(CROSS_TARGET) $(shell ldd --version 2>&1))
cargo_build = $(CROSS_ENV) $(if $(is_musl),RUSTFLAGS="$$RUSTFLAGS -C target-feature=-crt-static") \
	$(CARGO) build --locked $(addprefix --target ,$(CROSS_TARGET))
built = $(CARGO_TARGET_DIR)$(addprefix /,$(CROSS_TARGET))

# $(call publish,FROM,NAME) copies by rename: writing into a .so that a running PHP has mapped crashes that PHP.
publish = { cmp -s "$(1)" "$(BUILD)/$(2)" || { cp "$(1)" "$(BUILD)/.$(2).new" && mv "$(BUILD)/.$(2).new" "$(BUILD)/$(2)"; }; }
# $(call sources,PATTERNS) lists the project's files, committed or not.
sources = $(wildcard $(shell git ls-files --cached --others --exclude-standard $(1)))

.PHONY: all extension debug-extension cli demo test test-rust test-web test-e2e test-matrix test-php-suite test-valgrind fuzz bench hook-models clean
.PHONY: lint lint-rust lint-c lint-lua lint-python lint-shell lint-php lint-web lint-workflows
.NOTPARALLEL:

all: extension cli

# Every PHP shares one target directory, so dependencies compile once. The lock keeps a build for
# another PHP from replacing the libraries before they are copied.
extension:
	@command -v "$(PHP_CONFIG)" >/dev/null && command -v "$(CARGO)" >/dev/null || { \
		echo "Building needs $(PHP_CONFIG) and $(CARGO). On Debian, scripts/setup build installs them." >&2; exit 1; }
	@mkdir -p "$(BUILD)" "$(CARGO_TARGET_DIR)"
	@exec 9>"$(CARGO_TARGET_DIR)/extension.lock" && { ! command -v flock >/dev/null || flock 9; } && \
		$(cargo_build) --profile extension -p prof -p prof-module 9>&- && \
		$(call publish,$(built)/extension/libprof.so,prof.so) && \
		$(call publish,$(built)/extension/libprof_module.so,prof_module.so)

# A debug build, in which the tests inject panics.
debug-extension: extension
	@exec 9>"$(CARGO_TARGET_DIR)/extension.lock" && { ! command -v flock >/dev/null || flock 9; } && \
		$(cargo_build) -p prof 9>&- && $(call publish,$(built)/debug/libprof.so,prof-debug.so)

# For a PHP of the matrix: make build/8.5/prof.so
$(BUILD)/%/prof.so: Cargo.lock $(wildcard build.rs wrapper.h) $(shell find $(wildcard src heap/src profile/src recorder/src examples) -type f)
	@config=$$(scripts/get-php $*) && $(MAKE) --no-print-directory extension PHP_CONFIG="$$config" BUILD="$(@D)" && touch "$@"

cli:
	@mkdir -p "$(BUILD)"
	@$(cargo_build) --release -p prof-cli
	@$(call publish,$(built)/release/prof,prof)

setup-%:
	@$(SETUP) $*

demo: setup-demo all
	XDEBUG_MODE=off "$(BUILD)/prof" run -o demo.svg -- "$$($(PHP_CONFIG) --php-binary)" -d pcov.enabled=0 bench/workloads/parser.php
	@echo "Open demo.svg in a browser."

test: setup-test test-rust test-web

test-rust: all debug-extension
	$(CARGO) test --locked --workspace --no-fail-fast $(ARGS)

test-web: all tools/web/node_modules
	$(CARGO) build --locked --workspace --bins --examples
	cd tools/web && npm test

tools/web/node_modules: tools/web/package-lock.json
	cd tools/web && npm ci --no-audit --no-fund

test-e2e: all debug-extension
	$(CARGO) test --locked --no-fail-fast -p prof-tests $(ARGS)

# An entry is a name that scripts/get-php knows, or any php-config.
test-matrix: setup-test
	@failed=; for php in $(PHP_VERSIONS); do \
		echo "== PHP $$php"; \
		if config=$$(command -v "$$php"); then name=$$("$$config" --version); else name=$$php; config=$$(scripts/get-php "$$php"); fi && \
			$(MAKE) --no-print-directory test-e2e PHP_CONFIG="$$config" BUILD="$(BUILD)/$$name" || failed="$$failed $$php"; \
	done; \
	[ -z "$$failed" ] || { echo "Failed on PHP$$failed" >&2; exit 1; }

test-php-suite: setup-suite all
	python3 -m bench.php_suite $(ARGS)

test-valgrind: setup-test all
	PROF_TEST_WRAPPER="valgrind -q --error-exitcode=99 --fair-sched=yes" $(CARGO) test --locked --no-fail-fast -p prof-tests $(ARGS)

fuzz: setup-fuzz extension
	scripts/fuzz $(FUZZ_SECONDS)

bench: setup-bench all tools/web/node_modules
	python3 -m bench $(ARGS)

hook-models: setup-bench all
	scripts/hook-models
	python3 -m bench --quick api

lint: setup-lint lint-rust lint-c lint-lua lint-python lint-shell lint-php lint-web lint-workflows

lint-rust:
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings
	$(CARGO) fmt --manifest-path fuzz/Cargo.toml --check
	$(CARGO) clippy --manifest-path fuzz/Cargo.toml --target-dir "$(CARGO_TARGET_DIR)" --no-default-features -- -D warnings

# The headers of PHP are not ours to judge, hence -isystem. The threaded host exists only under ZTS.
check-c = $(CC) -fsyntax-only -Wall -Wextra -Wno-unused-parameter -Werror -D_GNU_SOURCE= -I. \
	$$("$(PHP_CONFIG)" --includes | sed 's/-I/-isystem /g')
lint-c:
	$(check-c) $(filter-out tests/c/threads.c,$(call sources,'*.c'))
	$(check-c) -DZTS $(call sources,'*.c')

lint-lua:
	luacheck --quiet --std luajit --allow-defined-top --ignore 131 --read-globals wrk -- $(call sources,'*.lua')

lint-python:
	ruff check .
	ruff format --check .
	mypy

lint-shell:
	shellcheck $(shell grep -lE '^.!.*[/ ](ba)?sh$$' $(call sources,))

lint-php:
	phpcs -q $(call sources,'*.php')

lint-web: tools/web/node_modules
	cd tools/web && npm run lint

lint-workflows:
	actionlint

clean:
	rm -rf "$(BUILD)" "$(CARGO_TARGET_DIR)" demo.svg

-include packaging/packaging.mk
