PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: install demo test cuda lint

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m compileall -q autobayes plugins
	rm -rf autobayes.egg-info
	touch $@

demo: install
	@echo "Real handwritten digits under simulated scanners: search on 15 scanners, then test on 5 new ones."
	$(BIN)/autobayes search --dataset digits --nuisance scanner --budget 50s --out runs/demo
	@echo
	$(BIN)/autobayes evaluate runs/demo
	$(BIN)/autobayes report runs/demo

# The tests of the search need every core, for its threads and its budgets. The others get one core each.
test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --ignore tests/search
	$(BIN)/pytest tests/search

cuda: install
	$(BIN)/python -m benchmarks.cuda

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
