PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --no-compile -c constraints.txt
# Python compiles the few modules that are used, which halves the time to install.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help run up demo quick test stress lint generate

help: ## List the targets
	@sed -n 's/^\([a-z]*\):.*## /make \1|/p' Makefile | awk -F'|' '{printf "%-16s%s\n", $$1, $$2}'

run: .venv/product ## Check and measure this machine, without Docker
	@$(BIN)/python -m scripts.run_local

up: ## Start the exporter, Prometheus and Grafana in Docker
	@sh scripts/up.sh

demo: .venv/product ## Show a small fleet with a fault in it, on stand-in GPUs
	@$(BIN)/python -m scripts.get_servers Prometheus
	@$(BIN)/python -m scripts.demo

quick: lint ## Run lint, types and the unit tests
	$(BIN)/pytest tests/unit --numprocesses 2 --dist worksteal --quiet

test: lint ## Get the real servers, then run lint, types and all tests
	$(BIN)/python -m scripts.get_servers
	$(BIN)/pytest --numprocesses 3 --dist loadgroup

stress: .venv/development ## Kill, fuzz and soak it, for about 25 minutes
	HYPOTHESIS_PROFILE=stress $(BIN)/pytest -m stress --numprocesses 3 --dist worksteal

lint: .venv/development ## Run lint, types and the import rules only
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

generate: .venv/development ## Rewrite the dashboards' JSON and the reference pages
	$(BIN)/python -m scripts.generate

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Python 3.11 or later is needed. Name one: make PYTHON=python3.12" >&2; exit 2; }
	@$(PYTHON) -m venv .venv

.venv/product: pyproject.toml exporter/pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing rigscope into .venv. This is done once, and takes about half a minute."
	@$(INSTALL) -e .
	@touch $@

.venv/development: pyproject.toml exporter/pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) -e '.[dev,train]'
	@touch $@ .venv/product
