PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test docs export bench

demo: .venv/runs  ## a marker study of the bundled wheat data
	$(BIN)/gplit demo

test: .venv/develops  ## ruff, mypy, the export check, the notebooks and the tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto

docs: .venv/develops  ## the site, in docs/_site, with its links checked; needs Quarto
	$(BIN)/python -m book

bench: .venv/benches  ## race the peers, installing them into .peers; ROWS="reading --quick" chooses
	$(BIN)/python benchmarks/peers.py
	$(BIN)/python -m benchmarks $(ROWS)

export: .venv/develops  ## write gplit/ from nbs/
	$(BIN)/nbdev-export

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/runs: settings.ini pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile --editable .
	touch $@

.venv/develops: settings.ini pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile --editable ".[dev]"
	touch $@ .venv/runs

.venv/benches: settings.ini pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[bench]"
	touch $@ .venv/runs
