PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
RIG := PYTHONPATH=tests $(BIN)/python -m rig
# A worker takes the next file when it is free. So all end together, and make no fixture twice.
BY_FILE := --dist loadfile --no-loadscope-reorder

.PHONY: demo test test-mac quick lint agents model bench pin prefixes docs fixtures trials campaign soak fuzz differential

demo: $(READY)
	$(BIN)/ccwatch demo

# Real agents run only where they can be cut off from the network. Elsewhere their tests skip.
test: model
	if $(RIG) isolate -- true 2>/dev/null; \
	then $(RIG) isolate -- $(BIN)/pytest -n 2 $(BY_FILE) $(ARGS); \
	else $(BIN)/pytest -n 2 $(BY_FILE) $(ARGS); fi

# The same tests in a simulated Mac. docs/macos.md explains the choice.
MAC_TESTS ?= @tests/mac/selection.txt
test-mac: $(READY)
	PYTHONPATH=tests $(BIN)/python -m simulated_mac .venv/mac
	$(RIG) isolate -- .venv/mac/bin/python -m pytest -n 2 $(MAC_TESTS) $(ARGS)

# Only tests that start no process. It needs neither the model nor the agents.
# The third worker runs while another waits. Without bytecode, each would compile every test anew.
quick: $(READY)
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --quick -n 3 $(BY_FILE) -q -rfE $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform darwin --cache-dir .mypy_cache/darwin
	$(BIN)/lint-imports

# They install from the package index, so they are not cut off from the network.
trials: $(READY)
	$(BIN)/pytest tests/release/trials.py

docs: $(READY)
	PYTHONPATH=tests $(BIN)/python -m release.reference

prefixes: $(READY)
	PYTHONPATH=tests $(BIN)/python -m masking.catalogue

fixtures: $(READY)
	PYTHONPATH=tests $(BIN)/python -m release.keep

agents: $(READY)
	$(RIG) install

# Tests cannot reach the network, so the embedding model is fetched beforehand.
model: $(READY)
	PYTHONPATH=tests $(BIN)/python -m harness.meaning

# The peers must not reach the network.
bench: model
	PYTHONPATH=tests $(BIN)/python -m benchmarks.peers
	$(RIG) isolate -- env PYTHONPATH=tests CORPUS=$(CORPUS) QUESTIONS=$(QUESTIONS) \
		$(BIN)/python -m benchmarks $(ARGS)

campaign: $(READY)
	PYTHONPATH=tests $(BIN)/python -m campaign faults build/campaign --seconds 600 $(ARGS)

soak: $(READY)
	PYTHONPATH=tests $(BIN)/python -m campaign soak build/soak --seconds 1800 $(ARGS)

fuzz: FUZZ ?= 30
fuzz: $(READY)
	FUZZ=$(FUZZ) $(BIN)/pytest tests/fuzz --timeout=$$((30 * $(FUZZ))) $(ARGS)

differential: SEEDS ?= 0-449
differential: JOBS ?= 3
differential: $(READY)
	$(RIG) isolate -- $(BIN)/python -m differential $(SEEDS) --jobs $(JOBS) $(ARGS)

pin:
	uv pip compile pyproject.toml --quiet --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate --output-file requirements.txt

$(READY): pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --requirement requirements.txt
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --editable .
	touch $@
