# Each target sets up what it needs in .venv. Only Python 3.11+ and make must be there already.
# ARGS goes to the command, as in `make demo ARGS="--port 8100"` or `make test ARGS=tests/unit`.

BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps
UV := .tools/uv/bin/uv
FLOORS := .tools/floors
COMPILE := $(UV) pip compile pyproject.toml --quiet --universal --generate-hashes \
	--python-version 3.11 --no-header --no-annotate

.PHONY: help demo test lint bench chaos lock floors programs
.NOTPARALLEL:
# Tests and benchmarks start many processes, which would each compile the source again.
unexport PYTHONDONTWRITEBYTECODE

help: ## List these targets
	@sed -n 's/^\([a-z]*\):.*## \(.*\)/make \1:\2/p' Makefile | awk -F: '{printf "%-12s%s\n", $$1, $$2}'

demo: .venv/.runtime ## Run the example shop; needs no key
	@exec $(BIN)/sayso demo $(ARGS)

# In the order of their folders, the slow files start first and the quick ones fill the end.
test: programs ## Run every test
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/.dev ## Check style, types and imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev ## Measure Sayso beside its peers
	$(BIN)/python -m benchmarks $(ARGS)

chaos: programs ## Run the long fault test
	$(BIN)/python -m tests.chaos $(ARGS)

lock: $(UV) ## Write the lock files from pyproject.toml; ARGS=--upgrade moves the pins
	$(COMPILE) --extra otel --group dev $(ARGS) -o requirements-dev.lock
	$(COMPILE) --constraint requirements-dev.lock -o requirements.lock

floors: programs $(UV) ## Run the tests on the lowest versions that pyproject.toml allows
	$(UV) venv --quiet --clear --seed --python $(BIN)/python $(FLOORS)
	$(UV) pip compile pyproject.toml --quiet --all-extras --resolution lowest-direct \
		--python $(FLOORS) -o $(FLOORS)/lowest.txt
	$(UV) pip install --quiet --python $(FLOORS) --constraint $(FLOORS)/lowest.txt \
		--group dev -e ".[otel]"
	$(FLOORS)/bin/pytest -n 3 --dist loadfile --no-loadscope-reorder $(ARGS)

programs: .venv/.dev
	@$(BIN)/python -m tests.support.programs & \
	$(BIN)/python -m tests.support.mcp_servers; status=$$?; wait $$! && exit $$status

# Each stamp is written last, so a set-up that was interrupted is done again.
.venv/.created:
	@PYTHON="$(PYTHON)" sh scripts/make-venv.sh .venv
	@touch $@

.venv/.runtime: requirements.lock pyproject.toml .venv/.created
	@echo "Installing Sayso and its libraries into .venv (about a minute, once)..."
	@$(INSTALL) --require-hashes --no-compile -r requirements.lock
	@# Unlike pip, this compiles on every core. A library's stray file need not compile.
	@$(BIN)/python -m compileall -qq -j 0 .venv/lib || true
	@$(INSTALL) -e .
	@touch $@

.venv/.dev: requirements-dev.lock .venv/.runtime
	@echo "Installing the test and lint tools into .venv (about a minute, once)..."
	@$(INSTALL) --require-hashes --no-compile -r requirements-dev.lock
	@touch $@

$(UV):
	@PYTHON="$(PYTHON)" sh scripts/make-venv.sh .tools/uv
	@.tools/uv/bin/python -m pip install --quiet --disable-pip-version-check uv
