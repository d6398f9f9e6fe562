PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test

demo: .venv/product
	$(BIN)/mpcloop demo

test: .venv/development
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/product: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

# torch is pinned, so that every checkout tests against the same build.
.venv/development: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet torch==2.13.0 --editable '.[dev]'
	touch $@ .venv/product
