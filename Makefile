PYTHON ?= python3
PYTHONS ?= 3.11 3.13
BIN := .venv/bin
READY := .venv/.installed
UV := $(BIN)/uv
OLDEST := build/oldest

export UV_PYTHON_DOWNLOADS ?= never

.PHONY: demo test lint docs check-package test-oldest bench

demo: $(READY)
	$(BIN)/everselect demo

test: $(READY)
	$(BIN)/pytest -q -n 2 --dist worksteal

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(READY)
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

check-package: | $(UV)
	scripts/check_package.sh "$(CURDIR)/$(UV)" $(PYTHONS)

# The oldest releases have wheels for the oldest Python, the first of PYTHONS.
test-oldest: | $(UV)
	$(UV) venv -q --clear --python $(firstword $(PYTHONS)) $(OLDEST)
	$(UV) pip install -q --python $(OLDEST) --resolution lowest-direct -r pyproject.toml --extra dev -e .
	$(OLDEST)/bin/pytest -q -n 2

# make bench ONLY="product steady" DATA=folder. A forced OpenBLAS kernel would slow the baselines.
bench: $(READY)
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(ONLY) $(if $(DATA),--data "$(DATA)")

# replay's optional rivals are no part of the extra: River would raise the floors of test-oldest, and streamndr asks
# for a C++ package that MINAS does not need.
$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e ".[dev]"
	$(BIN)/pip install -q "river>=0.22"
	$(BIN)/pip install -q --no-deps "streamndr>=0.2"
	touch $@

$(UV): | $(READY)
	$(BIN)/pip install -q "uv>=0.8"
