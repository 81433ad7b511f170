PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test lint docs lab

demo: .venv/installed
	$(BIN)/tta reproduce --profile demo --only main --jobs 2

test: .venv/installed
	$(BIN)/pytest --numprocesses 2 --maxschedchunk 1

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/installed
	$(BIN)/python scripts/reference.py

lab: .venv/installed
	$(BIN)/jupyter lab

.venv/installed: pyproject.toml requirements.txt constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable ".[dev]"
	touch $@
