# Every target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --editable

.PHONY: demo test lint install

demo: install
	$(BIN)/mfjax demo -o demo

test: .venv/.with-test
	$(BIN)/pytest -n 2

lint: .venv/.with-test .venv/.with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright
	$(BIN)/lint-imports

install: .venv/.installed

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/.with-%: pyproject.toml | $(BIN)/pip
	$(INSTALL) ".[$*]"
	touch $@
