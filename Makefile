PYTHON ?= python3
BIN := .venv/bin
FAST := not (real or docker or slow or images or gpu)
# The published schema is written by a newer pydantic, which words it differently.
ON_FLOORS := .venv-floors/bin/pytest -q -m '$(FAST)' -k 'not published_schema'

.PHONY: demo test test-fast test-floors test-slow test-images test-gpu torch-env lint bench

# The runner alone, and then what development adds. Each is installed again when its inputs change.
.venv/runner: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

.venv/tensorflow: .venv/runner images/tensorflow.lock
	$(BIN)/pip install --quiet --disable-pip-version-check --requirement images/tensorflow.lock
	touch $@

.venv/cuda: .venv/tensorflow images/cuda.lock
	$(BIN)/pip install --quiet --disable-pip-version-check --requirement images/cuda.lock
	touch $@

.venv/dev: .venv/tensorflow
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@

.venv-floors/ready: pyproject.toml scripts/floors-env.sh | .venv/dev
	sh scripts/floors-env.sh
	touch $@

# torch, JAX and their trainers, for the tests of the hooks. The script keeps one that is current.
torch-env: .venv/dev
	@sh scripts/torch-env.sh

demo: .venv/runner
	@sh scripts/demo.sh

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test-fast: lint
	$(BIN)/pytest --numprocesses 2 -m '$(FAST)'

# A few seconds of tests that reach every dependency. `make test-slow` runs all the fast ones.
test-floors: .venv-floors/ready
	$(ON_FLOORS) tests/test_public_surface.py tests/cli/test_commands.py \
		tests/job/test_validation.py tests/results/test_pinned_reports.py \
		tests/execution/test_snapshot.py tests/environments/test_logins.py \
		tests/environments/test_packages.py tests/importers/test_trainers.py

test: lint test-floors torch-env
	@sh scripts/prepare-tests.sh
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

test-slow: torch-env .venv-floors/ready
	@sh scripts/prepare-tests.sh
	$(ON_FLOORS)
	$(BIN)/pytest -m 'slow and not images' --timeout 3600

test-images: torch-env
	@sh scripts/prepare-tests.sh
	$(BIN)/pytest -m images --timeout 3600

# In the active environment, whose frameworks are the ones to be tested: see docs/gpu.md.
test-gpu: .venv/runner
	$(BIN)/pip install --quiet --disable-pip-version-check pytest pytest-timeout
	GPU_TEST_PYTHON="$$(command -v $(PYTHON))" $(BIN)/pytest -m gpu --timeout 3600 tests/gpu

# Only the table goes to stdout. ONLY="overhead probe" runs some of the benchmarks.
bench:
	@$(MAKE) --no-print-directory --silent torch-env >&2
	@sh scripts/prepare-bench.sh $(ONLY) >&2
	@$(BIN)/python -m benchmarks $(ONLY)
