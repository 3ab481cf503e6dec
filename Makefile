PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test check docs benchmarks

demo: .venv/.library
	mkdir -p demo
	$(BIN)/multiway analyze src/multiway/datasets/tables/berkeley.csv --report demo/berkeley.html
	@echo; echo "The report, with the mosaic, is demo/berkeley.html"

test: .venv/.test
	$(BIN)/pytest -q -n auto

check: .venv/.check
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.check
	$(BIN)/mkdocs build --strict

benchmarks: .venv/.benchmark
	$(BIN)/python -m benchmarks

.venv/.library: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.%: .venv/.library
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
