PYTHON ?= python3
PYTHONS ?= 3.11 3.13
BIN := .venv/bin
READY := .venv/.installed
UV := $(BIN)/uv
OLDEST := build/oldest
PINS := constraints.txt

export UV_PYTHON_DOWNLOADS ?= never

.PHONY: demo test lint docs check-package test-oldest bench pins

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

# Pin the newest releases that pyproject.toml allows, for every system and for each Python from the first of PYTHONS on.
pins: | $(UV)
	$(UV) pip compile -q pyproject.toml --extra dev --group rivals --group installer --upgrade --universal \
		--python-version $(firstword $(PYTHONS)) --no-annotate --custom-compile-command "make pins" -o $(PINS)

$(READY): pyproject.toml $(PINS) | $(UV)
	$(UV) pip install -q --compile-bytecode --python .venv -c $(PINS) -e ".[dev]" --group rivals
	touch $@

$(UV):
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c $(PINS) uv
