PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint fuzz bench bench-models docs clean

demo: $(VENV)/.base
	$(BIN)/opc compile examples/model.mlir -o out
	$(BIN)/opc run out --check

test: $(VENV)/.test $(VENV)/.fuzz
	$(BIN)/pytest -n auto

lint: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

fuzz: $(VENV)/.test $(VENV)/.fuzz
	$(BIN)/python -m tests.fuzz

bench: $(VENV)/.bench
	$(BIN)/python benchmarks/race.py --rounds 3
	$(BIN)/python benchmarks/race.py --rounds 3 --workloads benchmarks/odd_workloads.py
	$(BIN)/python benchmarks/compiler.py

bench-models: $(VENV)/.bench
	$(BIN)/pip install --quiet --no-deps openvino
	$(BIN)/python benchmarks/models.py --rounds 3
	$(BIN)/python benchmarks/models.py --rounds 3 --zoo benchmarks/more_models.py
	$(BIN)/python benchmarks/programs.py
	$(BIN)/python benchmarks/training.py
	$(BIN)/python benchmarks/loading.py

docs: $(VENV)/.base
	$(BIN)/opc ops --markdown > docs/ops.md

clean:
	rm -rf $(VENV) build dist out

$(VENV)/.base: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet -e .
	@touch $@

$(VENV)/.test $(VENV)/.lint $(VENV)/.fuzz $(VENV)/.bench: $(VENV)/.%: $(VENV)/.base
	$(BIN)/pip install --quiet --no-compile -e '.[$*]'
	@touch $@
