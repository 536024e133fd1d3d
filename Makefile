PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: bench demo test lint

demo: $(READY)
	$(BIN)/everselect demo

test: $(READY)
	$(BIN)/pytest -q -n 2

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# make bench ONLY="product steady" DATA=folder. A forced OpenBLAS kernel would slow the baselines.
bench: $(READY)
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(ONLY) $(if $(DATA),--data "$(DATA)")

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e ".[dev]"
	touch $@
