PYTHON ?= python3
BIN := .venv/bin
LOWEST_VENV := build/venv-lowest
PYTEST := $(BIN)/pytest -n 2 --dist worksteal

.PHONY: dashboard lab site docs lint test test-quick test-lowest bench

dashboard: .venv/.installed
	$(BIN)/ssmamp dashboard $(ARGS)

lab: .venv/.installed
	$(BIN)/ssmamp lab $(ARGS)

site: .venv/.installed
	$(BIN)/ssmamp site site $(ARGS)

docs: .venv/.installed-dev
	$(BIN)/sphinx-build --fresh-env --fail-on-warning --quiet docs build/docs $(ARGS)
	@echo "Open build/docs/index.html"

lint: .venv/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

test: lint
	$(PYTEST) $(ARGS)

test-quick: lint
	$(PYTEST) -m "not slow" --ignore tests/browser $(ARGS)

test-lowest: .venv/.installed-dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST_VENV)
	$(BIN)/uv pip install --quiet --python $(LOWEST_VENV) --resolution lowest-direct \
		--requirements pyproject.toml --editable . 'pytest>=8.0'
	$(LOWEST_VENV)/bin/python -m pytest --disable-warnings tests/test_smoke.py $(ARGS)

bench: .venv/.installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable '.[dev]'
	touch .venv/.installed $@
