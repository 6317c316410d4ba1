PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# As variables, the constraints also reach the environment in which pip builds the package.
PINS ?= constraints.txt
INSTALL := PIP_CONSTRAINT=$(PINS) PIP_BUILD_CONSTRAINT=$(PINS) $(BIN)/pip install --quiet

.PHONY: run test test-spark test-connectors servers test-versions constraints lint docs bench

run: $(VENV)/installed
	$(BIN)/flowlets demo

test: $(VENV)/installed
	$(BIN)/pytest -q -n auto

test-spark: $(VENV)/installed-spark
	$(BIN)/pytest -q -m spark tests/spark

# Each connector against a real server, which the tests start on loopback and stop.
test-connectors: $(VENV)/installed servers
	$(BIN)/pytest -q -m connectors tests

servers:
	.ci/install-servers

# The tests on the lowest versions that pyproject.toml allows, and then on the newest.
test-versions:
	rm -rf .venv-lowest .venv-newest
	mkdir .venv-lowest
	grep -oE '"[A-Za-z0-9_-]+>=[0-9.]+' pyproject.toml | sed 's/"//; s/>=/==/' | sort -u > .venv-lowest/pins.txt
	$(MAKE) test VENV=.venv-lowest PINS=.venv-lowest/pins.txt
	$(MAKE) test VENV=.venv-newest PINS=/dev/null

# Pins the newest versions. Run the tests before you commit them.
constraints:
	rm -rf .venv-newest
	$(MAKE) .venv-newest/installed-spark VENV=.venv-newest PINS=/dev/null
	.venv-newest/bin/pip freeze --exclude-editable > constraints.txt

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/installed
	$(BIN)/python docs/generate.py

bench: $(VENV)/installed
	$(BIN)/python -m benchmarks

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable ".[dev]"
	$(BIN)/python -m compileall -q src
	touch $@

$(VENV)/installed-spark: $(VENV)/installed
	$(INSTALL) --editable ".[dev,spark]"
	touch $@
