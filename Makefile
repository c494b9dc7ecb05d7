BUILD_PACKAGES := build-essential libz3-dev pkg-config
TEST_PACKAGES := afl++ clang libclang-rt-dev bubblewrap dnsmasq-base dwz gdb golang-go jq libxml2-utils python3 sqlite3 z3 zlib1g-dev
TEST_PACKAGES += chromium clang-19 libclang-rt-19-dev git lcov llvm-19 python3-junitparser python3-sarif-python-om python3-yaml tmux
SLURM_PACKAGES := slurm-wlm munge iproute2 python3
BENCH_PACKAGES := afl++ busybox clang libclang-rt-dev llvm-dev bubblewrap dpkg-dev ed python3-venv zlib1g-dev
INSTALL_TEST_PACKAGES := bubblewrap dpkg-dev git man-db
LINT_PACKAGES := shellcheck python3-venv

TARGET := $(or $(CARGO_TARGET_DIR),target)
SPANDREL := $(TARGET)/release/spandrel
AS_ROOT = $(if $(filter 0,$(shell id -u)),,sudo)
LINTERS := $(TARGET)/linters
SHELL_SCRIPTS = $(shell git grep -lE '^.!/bin/(ba)?sh' -- ':!*.rs' ':!*.md' ':!*.snap')

.PHONY: build demo package test install-test slurm-test bench bench-commands bench-libraries lint

build:
	scripts/install-packages $(BUILD_PACKAGES)
	cargo build --locked --release

demo: build
	scripts/demo $(SPANDREL) $(TARGET)/demo

package: build
	scripts/install-packages dpkg-dev
	scripts/package $(SPANDREL) $(TARGET)

test:
	scripts/install-packages $(BUILD_PACKAGES) $(TEST_PACKAGES)
	cargo test --locked --workspace --no-fail-fast

# Builds what is committed, sharing the dependencies that `make build` has compiled.
install-test:
	scripts/install-packages $(BUILD_PACKAGES) $(INSTALL_TEST_PACKAGES)
	tests/install/run $(TARGET)

# Starts a cluster of one node, which needs root.
slurm-test:
	scripts/install-packages $(BUILD_PACKAGES) $(SLURM_PACKAGES)
	cargo test --locked --workspace --no-run
	$(AS_ROOT) env PATH="$(abspath $(TARGET))/debug:$$PATH:/usr/sbin" tests/slurm/cluster python3 tests/slurm/test_slurm.py

# One after the other, also under -j. Each goes on where it stopped. See docs/benchmarks.md for BENCH's options.
bench:
	$(MAKE) bench-commands
	$(MAKE) bench-libraries

# Takes about two hours.
bench-commands: build
	scripts/install-packages $(BENCH_PACKAGES)
	tests/bench/coverage/compare.py --spandrel $(SPANDREL) --builds $(TARGET)/subjects --results $(TARGET)/bench $(BENCH)

# Takes about half an hour.
bench-libraries: build
	scripts/install-packages $(BENCH_PACKAGES)
	tests/bench/libraries/race.py --spandrel $(SPANDREL) --builds $(TARGET)/libraries --results $(TARGET)/bench/libraries $(BENCH)

lint:
	scripts/install-packages $(BUILD_PACKAGES) $(LINT_PACKAGES)
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	shellcheck $(SHELL_SCRIPTS)
	test -x $(LINTERS)/bin/mypy || { python3 -m venv $(LINTERS) && $(LINTERS)/bin/pip install -q ruff==0.14.0 mypy==1.18.2; }
	$(LINTERS)/bin/ruff check .
	$(LINTERS)/bin/ruff format --check .
	$(LINTERS)/bin/mypy --strict tests/bench examples

.PHONY: django
django: build
	scripts/install-packages python3-venv
	/usr/bin/python3 examples/django/demo.py $(SPANDREL) $(TARGET)/django
