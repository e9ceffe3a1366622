PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo test lint manual gpu

demo: .venv/.installed
	$(BIN)/gsnr demo --overwrite

# Two processes with one thread each are quicker than one with two.
test: .venv/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Redraws the manual's pictures, and rebuilds its parameter reference.
manual: .venv/.installed-dev
	$(BIN)/python tests/manual.py

gpu: .venv/.installed-dev
	$(BIN)/python benchmarks/gpu.py

.venv/pyvenv.cfg: .python-version
	$(PYTHON) -m venv --clear .venv

.venv/.installed: pyproject.toml .venv/pyvenv.cfg
	$(BIN)/pip install -e .
	touch $@

.venv/.installed-dev: pyproject.toml .venv/pyvenv.cfg
	$(BIN)/pip install -e ".[dev]"
	touch $@ .venv/.installed
