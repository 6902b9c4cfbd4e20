PYTHON ?= python3
BIN := .venv/bin
LOWEST := .venv-lowest
KERNEL_TESTS := tests/numerics tests/query/test_top.py tests/models/test_conformance.py \
	$(filter-out %/test_model.py %/test_probabilities.py,$(wildcard tests/models/*/test_*.py))

.PHONY: demo live paper test test-bounds test-lowest lint docs

demo: .venv/installed
	$(BIN)/tallyrec demo

live: .venv/installed-serve
	$(BIN)/tallyrec demo --live

# Kuo and Chen's table and Todeschini and Caron's power law. ARGS="--help" lists the options.
paper: .venv/installed-paper
	$(BIN)/python benchmarks/paper.py $(ARGS)

test: .venv/installed-dev
	$(BIN)/pytest -q -n 2

# The kernels' tests again, with every index checked.
test-bounds: .venv/installed-dev
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest -q -n 2 $(KERNEL_TESTS)

# The built package at work, with the lowest version that it declares of each dependency.
test-lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/pip install --quiet --disable-pip-version-check uv
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct '.[cluster,compare,postgres,report,serve]' 'dask[dataframe]>=2025.1'
	$(LOWEST)/bin/python .ci/lowest.py

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/mkdocs build --strict

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("tallyrec needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

.venv/installed-serve: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[serve]'
	touch $@ .venv/installed

.venv/installed-paper: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[compare,report]' pandas
	touch $@ .venv/installed

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@ .venv/installed
