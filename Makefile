PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test test-install lint lock

setup: .venv/.ready

.venv/.ready: pyproject.toml requirements.lock
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	test -x $(BIN)/uv || $(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --require-hashes -r requirements.lock
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps --editable .
	touch $@

demo: setup
	$(BIN)/doortally demo

test: setup
	$(BIN)/pytest -n 2 --dist loadfile

test-install: setup
	tests/install/check.sh

.PHONY: soak fuzz bench-delivery
soak fuzz: setup
	PYTHONPATH=tests OPENBLAS_NUM_THREADS=1 $(BIN)/python -c 'import support.$@; support.$@.main()' $(ARGS)

bench-delivery: setup
	PYTHONPATH=tests OPENBLAS_NUM_THREADS=1 $(BIN)/python benchmarks/delivery.py $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

lock:
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-header \
		--extra plots --group dev pyproject.toml -o requirements.lock

-include deploy/firmware.mk
