PYTHON ?= python3
WORKERS ?= auto
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c requirements.txt
# The tests start many processes, and each would otherwise compile the sources anew.
PYTEST := PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n $(WORKERS) --dist worksteal

.PHONY: demo test test-all lint bench docs pins

# In a terminal the demo stays to serve its dashboard. In a script it exits.
demo: .venv/has-wheelgate
	@$(BIN)/wheelgate demo $$([ -t 0 ] || echo --once)

# The quick tests. docs/architecture.md says what test-all adds.
test: .venv/has-test
	$(PYTEST) -m "not slow" --plain-queue $(ARGS)

test-all: .venv/has-test
	$(PYTEST) $(ARGS)

lint: .venv/has-test .venv/has-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict
	$(BIN)/lint-imports --no-logo

bench: .venv/has-test .tools/awscli
	$(BIN)/python -m tests.benchmarks

docs: .venv/has-wheelgate
	$(BIN)/python -m docs.reference.make
	$(BIN)/wheelgate schema > config/policy.schema.json

.tools/awscli:
	$(PYTHON) -m venv $@
	$@/bin/pip install --quiet --disable-pip-version-check awscli

pins: .venv/has-test
	$(BIN)/uv pip compile --quiet --universal --all-extras --python-version 3.11 \
		--no-header --no-annotate pyproject.toml --output-file requirements.txt
	bash .ci/pin-action

.venv/has-wheelgate: pyproject.toml requirements.txt
	@$(PYTHON) -c 'import sys; sys.version_info < (3, 11) and sys.exit("wheelgate needs Python 3.11 or newer. Try: make PYTHON=python3.12")'
	@echo "Installing wheelgate into .venv. This takes about a minute, once."
	@$(PYTHON) -m venv .venv
	@$(INSTALL) -e .
	@touch $@

.venv/has-%: .venv/has-wheelgate
	$(INSTALL) -e '.[$*]'
	@touch $@
