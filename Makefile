PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test lint docs

demo: .venv/installed
	$(BIN)/polytangle demo

test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Zensical's --strict passes over the warnings about docstrings.
docs: .venv/installed-dev
	log=$$($(BIN)/zensical build --strict --clean 2>&1); status=$$?; echo "$$log"; \
	[ $$status = 0 ] && ! echo "$$log" | grep -qE '^(griffe|mkdocstrings)'

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
