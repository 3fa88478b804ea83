PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# A small Spark job keeps about one core busy.
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile
HAS_JAVA := "$${JAVA_HOME:+$$JAVA_HOME/bin/}java" -version 2>&1 | grep -Eq 'version "(1[7-9]|[2-9][0-9])'

.PHONY: demo test lint bench integration bundle docs picture java

demo: $(VENV)/.installed
	@if $(HAS_JAVA); then $(BIN)/spark-eval demo; else \
	  echo "No Java for Spark was found, so the demo runs on Sail, which needs none."; \
	  $(BIN)/pip install --quiet --editable '.[sail]' && $(BIN)/spark-eval demo --engine sail; fi

test: java $(VENV)/.dev
	$(PYTEST)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: java $(VENV)/.dev
	$(BIN)/pip install --quiet --editable '.[bench]'
	$(BIN)/python -m benchmarks.peers
	$(BIN)/python -m benchmarks.job
	$(BIN)/python -m benchmarks.periods
	$(BIN)/python -m benchmarks.sweep
	$(BIN)/python -m benchmarks.scale
	$(BIN)/python -m benchmarks.coverage

integration: java $(VENV)/.dev bundle
	tests/integration/install.sh $(abspath $(BIN))/python
	$(PYTEST) tests/integration --durations=10

bundle: $(VENV)/.installed
	$(BIN)/python -m scripts.bundle dist/spark-eval-env.tar.gz

docs: $(VENV)/.installed
	$(BIN)/spark-eval metrics --markdown > docs/metrics.md

picture: java $(VENV)/.dev
	$(BIN)/spark-eval run conf/campaign.yaml
	$(BIN)/python -m scripts.screenshot out/campaign.html docs/report.png 1280 880

java:
	@$(HAS_JAVA) || { \
	  echo "Spark needs Java. Install Java 25: apt install openjdk-25-jre-headless, or brew install openjdk@25." >&2; exit 1; }

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	@touch $@

$(VENV)/.dev: $(VENV)/.installed
	$(BIN)/pip install --quiet --editable '.[dev,connect]'
	@touch $@
