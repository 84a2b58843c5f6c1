PYTHON := .venv/bin/python
# The interpreter that makes the virtual environment: Python 3.11 or later.
SYSTEM_PYTHON ?= python3
INTEGRATIONS := anomaly inference saved_models yaml
# Tests start hundreds of interpreters, and each would compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint install reference
.DEFAULT_GOAL := test

demo: .venv/.installed
	.venv/bin/beam-robust demo --output demo-output

test: .venv/.installed
	$(PYTHON) -m pytest -n 2 --dist loadfile

lint: .venv/.installed
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy

reference: .venv/.installed
	$(PYTHON) -W error:::pdoc -m pdoc --docformat google --no-show-source --output-directory reference \
		river_ext beam_robust beam_robust.streams $(INTEGRATIONS:%=beam_robust.integrations.%)

install: .venv/.installed

.venv/.installed: pyproject.toml
	$(SYSTEM_PYTHON) -m venv .venv
	$(PYTHON) -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@

-include engine.mk
