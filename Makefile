# Every target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --editable
# Idle threads must not spin on the core that the other test process needs.
PYTEST := OMP_WAIT_POLICY=passive OPENBLAS_THREAD_TIMEOUT=4 $(BIN)/pytest -n 2 --dist worksteal

.PHONY: demo test test-slow lint docs notebooks install

demo: install
	$(BIN)/mfjax demo -o demo

test: .venv/.with-test
	$(PYTEST) -m "not slow"

test-slow: .venv/.with-test
	$(PYTEST) -m slow

lint: .venv/.with-test .venv/.with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright
	$(BIN)/lint-imports

docs: .venv/.with-docs
	$(BIN)/mkdocs build --strict

# `make notebooks SAVE=--inplace` stores the new outputs.
notebooks: .venv/.with-docs
	PATH="$(CURDIR)/$(BIN):$$PATH" jupyter execute --timeout=300 $(SAVE) notebooks/*.ipynb

install: .venv/.installed

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/.with-%: pyproject.toml | $(BIN)/pip
	$(INSTALL) ".[$*]"
	touch $@
