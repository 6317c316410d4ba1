PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test test-spark lint docs bench

run: $(VENV)/installed
	$(BIN)/flowlets demo

test: $(VENV)/installed
	$(BIN)/pytest -q -n auto

test-spark: $(VENV)/installed-spark
	$(BIN)/pytest -q -m spark tests/spark

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/installed
	$(BIN)/python docs/generate.py

bench: $(VENV)/installed
	$(BIN)/python -m benchmarks

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

$(VENV)/installed-spark: $(VENV)/installed
	$(BIN)/pip install --quiet --editable ".[dev,spark]"
	touch $@
