PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo faults install lint test

# Give arguments with ARGS, as in: make demo ARGS="payments.csv --delay 100"
demo: install
	@$(BIN)/icsl demo $(ARGS)

install: .venv/.installed

.venv/.installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: name one with PYTHON=")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable '.[dev]'
	@touch $@

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

# The long fault run, of 10 to 20 minutes. Another one: make faults ARGS="--seed 1"
faults: install
	$(BIN)/python -m tests.faults $(ARGS)
