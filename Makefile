PYTHON ?= python3
BIN := .venv/bin
# A folder with funds/, stocks/ and points/, for the benchmarks that need real data.
DATA ?=

.PHONY: demo test kafka lint bench

demo: .venv/installed
	$(BIN)/ringwatch demo $(ARGS)

test: .venv/installed-test
	$(BIN)/pytest -n 2 $(ARGS)

kafka: .venv/installed
	$(BIN)/python -m harness.broker

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks.targets $(if $(DATA),--data $(DATA)) $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@ .venv/installed
