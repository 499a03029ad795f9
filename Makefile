# Each target installs what it needs into .venv.
PYTHON ?= python3
BIN := .venv/bin
# Options for bench, fuzz and sweep, as in: make bench ARGS="bucketize --seed 1"
ARGS ?=
# Decides which cases `make test` runs, as in: make test SEED=7. The default comes from the commit.
SEED ?=

.PHONY: demo test test-full test-gpu test-large test-peers fuzz lint docs
.PHONY: peers bench bench-effects bench-everyday bench-fit bench-foreign bench-standalone
.PHONY: bench-startup bench-tables sweep accuracy gpu-kit

demo: .venv/has-demo
	$(BIN)/python examples/demo.py

# The tests start hundreds of processes, and each would compile linfuse's Python files again.
test test-full test-gpu test-large test-peers: export PYTHONDONTWRITEBYTECODE =

# With worksteal a worker keeps to whole files, whose tests share eager operators and imports.
PYTEST := $(BIN)/python -m pytest --quiet --numprocesses=auto --dist=worksteal

test: .venv/has-dev
	$(BIN)/lit --verbose --succinct test
	$(PYTEST) $(SEED:%=--seed=%)

test-full: .venv/has-dev
	$(BIN)/lit --verbose --succinct test
	$(PYTEST) --full

test-large: .venv/has-dev
	$(BIN)/python -m pytest --quiet --large -m large --capture=no test/python

test-gpu: .venv/has-dev
	$(PYTEST) --full --gpu

test-peers: .venv/has-dev .venv/has-peers
	$(BIN)/python -m pytest --quiet --full test/python/adapters/test_peers.py

fuzz: .venv/has-dev
	PYTHONPATH=test/python/support $(BIN)/python -m fuzz $(ARGS)

lint: .venv/has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
	$(BIN)/mypy benchmarks examples tools

# Several GB, so bench does not ask for them: it compares with those that it finds.
peers: .venv/has-peers

bench: .venv/has-demo
	$(BIN)/python benchmarks/run.py $(ARGS)
	$(if $(ARGS),,$(BIN)/python benchmarks/everyday.py)

bench-everyday: .venv/has-demo
	$(BIN)/python benchmarks/everyday.py $(ARGS)

bench-effects: .venv/has-demo
	$(BIN)/python benchmarks/effects.py $(ARGS)

bench-fit: .venv/has-demo
	$(BIN)/python benchmarks/fit.py $(ARGS)

bench-foreign: .venv/has-demo .venv/has-peers
	$(BIN)/python benchmarks/foreign.py $(ARGS)

bench-standalone: .venv/has-demo
	$(BIN)/python benchmarks/standalone.py $(ARGS)

bench-startup: .venv/has-demo
	$(BIN)/python benchmarks/startup.py $(ARGS)

bench-tables: .venv/has-demo
	$(BIN)/python benchmarks/tables.py $(ARGS)

sweep: .venv/has-demo
	$(BIN)/python benchmarks/sweep.py $(ARGS)

accuracy: .venv/has-demo
	$(BIN)/python benchmarks/accuracy.py

docs: .venv/has-demo
	$(BIN)/python tools/reference_pages.py api > docs/reference/api.md
	$(BIN)/python tools/reference_pages.py operators > docs/reference/operators.md
	$(BIN)/python tools/type_stubs.py

gpu-kit: .venv/has-demo
	rm -rf build/gpu-kit
	$(BIN)/python benchmarks/gpu_kit.py build/gpu-kit

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	touch $@
