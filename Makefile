PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test test-install lint lock

setup: .venv/.ready

.venv/.ready: pyproject.toml requirements.lock
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	test -x $(BIN)/uv || $(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --require-hashes -r requirements.lock
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps --editable .
	touch $@

demo: setup
	$(BIN)/doortally demo

# Many tests wait on real brokers and cameras, so a third worker pays even on two cores.
test: setup
	$(BIN)/pytest -n 3 --dist loadfile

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
	$(BIN)/lint-imports --no-cache

lock:
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-header \
		--extra onvif --extra plots --group dev pyproject.toml -o requirements.lock

-include deploy/firmware.mk

# Other people's programs against the product, each in a folder of its own. Too heavy for CI.
.PHONY: test-home-assistant test-node-red test-dashboards

build/home-assistant/.ready: | setup
	test -x $(@D)/bin/python || micromamba create -q -y -p "$(CURDIR)/$(@D)" -c conda-forge python=3.14
	$(BIN)/uv pip install --quiet --python $(@D)/bin/python homeassistant==2026.12.4 aiohasupervisor==0.11.0 paho-mqtt
	touch $@

test-home-assistant: build/home-assistant/.ready
	HOME_ASSISTANT_PYTHON=$(<D)/bin/python $(BIN)/pytest -s tests/subscribers/test_home_assistant.py

test-node-red: setup
	npm install --silent --no-audit --no-fund --prefix build/node-red node-red@4
	NODE_RED=build/node-red/node_modules/.bin/node-red $(BIN)/pytest tests/subscribers/test_recipes.py -k node_red

build/dashboards/.ready:
	mkdir -p $(@D)
	cd $(@D) && apt-get download prometheus influxdb && for deb in *.deb; do dpkg --extract $$deb .; done
	npm install --silent --no-audit --no-fund --prefix $(@D) @grafana/schema@13 typescript@5
	touch $@

test-dashboards: setup build/dashboards/.ready
	DASHBOARD_TOOLS=$(CURDIR)/build/dashboards $(BIN)/pytest tests/subscribers/test_dashboards.py

.PHONY: bench-pages
bench-pages: setup
	PYTHONPATH=tests $(BIN)/python benchmarks/pages.py
	PYTHONPATH=tests $(BIN)/python benchmarks/history.py
