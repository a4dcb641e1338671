# Every target sets up what it needs in .venv. Works with GNU make 3.81, which macOS ships.

VENV := .venv
BIN := $(VENV)/bin

# The first Python that is new enough. Choose another with `make PYTHON=/path/to/python`.
NEW_ENOUGH := -c 'import sys; sys.exit(sys.version_info < (3, 11))'
PYTHON ?= $(shell for name in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$name $(NEW_ENOUGH) 2>/dev/null && echo $$name && exit; done; echo python3)

.PHONY: bench help demo test test-agents test-browser test-crashes test-fleet test-forge test-gits test-runners test-slow test-wheel lint pictures
# Two pips must not write to one virtualenv at once.
.NOTPARALLEL:

# The scripted agent's tests spend a third of their time waiting, so they get more workers than cores.
WORKERS ?= $(shell echo $$(($$(getconf _NPROCESSORS_ONLN) + 2)))
PYTEST = $(BIN)/python -m pytest -n $(WORKERS)

help:
	@echo 'make demo         a whole run on a sample repository, with a scripted agent'
	@echo 'make test         the tests (ARGS="-k merge" goes to pytest)'
	@echo 'make bench        speed and memory against baselines (ARGS="run --rounds 3")'
	@echo 'make lint         style, types and import layers'
	@echo 'make test-agents  five real agents against a scripted model (Linux x86-64; see CONTRIBUTING.md)'
	@echo 'make test-browser the board and the HTML report in Chromium, which must be on PATH'
	@echo 'make test-crashes cut a run after every event, then send KILLS=200 SIGKILLs at random'
	@echo 'make test-fleet   a batch on three workers, with a real Temporal server'
	@echo 'make test-forge   issues and pull requests, on a real Gitea and a mock of GitHub'
	@echo 'make test-gits    the layouts and settings of git, on the oldest git and on a new one'
	@echo 'make test-runners eight real test runners, with the corpus of shortcuts and honest changes'
	@echo 'make test-slow    the long scenarios and exhaustive variants that `make test` leaves out'
	@echo 'make test-wheel   build the distribution, install it afresh and run the demo'
	@echo 'make pictures     remake the pictures in README.md from the demo (needs Chromium)'

demo: $(VENV)/.installed
	@$(BIN)/foundry demo

test: $(VENV)/.installed-test
	$(PYTEST) -m 'not slow' $(ARGS)

test-agents: $(VENV)/.installed-test
	$(BIN)/python -m tests.agents.install
	tests/agents/loopback-only $(BIN)/python -m pytest -n auto tests/agents $(ARGS)

test-browser: $(VENV)/.installed-test $(VENV)/.installed-browser
	$(BIN)/python -m pytest -n auto tests/browser $(ARGS)

KILLS ?= 200
EVERY ?= 1
test-crashes: $(VENV)/.installed-test
	CRASH_EVERY=$(EVERY) CRASH_KILLS=$(KILLS) $(PYTEST) tests/crashes $(ARGS)

test-fleet: $(VENV)/.installed-test $(VENV)/.installed-fleet
	$(BIN)/python -m tests.fleet.install
	$(BIN)/python -m pytest -n 4 tests/fleet $(ARGS)

test-forge: $(VENV)/.installed-test $(VENV)/.installed-browser $(VENV)/.installed-forge
	$(BIN)/python -m tests.forge.install
	$(BIN)/python -m pytest -n auto tests/forge $(ARGS)

test-gits: $(VENV)/.installed-test
	folders=$$($(BIN)/python -m tests.layouts.install) && echo "$$folders" | while read -r folder; do \
		"$$folder/git" version && PATH="$$folder:$$PATH" \
		$(PYTEST) tests/layouts tests/runners/test_git_tools.py $(ARGS) || exit; done

test-runners: $(VENV)/.installed-test
	$(BIN)/python -m tests.runners.install
	$(BIN)/python -m pytest -n auto tests/runners $(ARGS)

# tests/crashes has its own target.
test-slow: $(VENV)/.installed-test $(VENV)/.installed-lint
	$(PYTEST) -m slow --ignore=tests/crashes $(ARGS)

test-wheel: $(VENV)/.installed-build
	$(BIN)/python .ci/check_wheel.py

pictures: $(VENV)/.installed-pictures
	$(BIN)/python .ci/pictures.py

bench: $(VENV)/.installed-bench $(VENV)/.installed-fleet $(VENV)/.installed-forge
	$(BIN)/python -m tests.fleet.install
	$(BIN)/python -m tests.agents.install
	$(BIN)/python -m tests.forge.install
	$(BIN)/python -m benchmarks $(ARGS)

lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

$(VENV)/.created:
	@$(PYTHON) $(NEW_ENOUGH) 2>/dev/null || { \
		echo "Foundry needs Python 3.11 or newer, but $(PYTHON) is $$($(PYTHON) -V 2>/dev/null || echo missing)."; \
		echo "Install one, or name it: make $(MAKECMDGOALS) PYTHON=/path/to/python3.11"; exit 1; } >&2
	$(PYTHON) -m venv $(VENV)
	@touch $@

INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --editable

$(VENV)/.installed: pyproject.toml $(VENV)/.created
	$(INSTALL) .
	@touch $@

# One stamp for each extra in pyproject.toml, so that a target waits only for its own tools.
$(VENV)/.installed-%: pyproject.toml $(VENV)/.created
	$(INSTALL) '.[$*]'
	@touch $@ $(VENV)/.installed
