PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-fast test-slow test-images test-gpu torch-env lint bench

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
	$(BIN)/pytest --numprocesses 2 -m 'not (real or docker or slow or images or gpu)'

test: lint torch-env
	@sh scripts/prepare-tests.sh
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

test-slow: torch-env
	@sh scripts/prepare-tests.sh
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
