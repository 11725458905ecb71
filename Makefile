# Each target sets up what it needs in .venv. Only Python 3.11+ and make must be there already.
# ARGS goes to the command, as in `make demo ARGS="--port 8100"` or `make test ARGS=tests/unit`.

BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps
UV := $(BIN)/uv
# uv is many times faster than pip, but reads none of pip's settings, such as a company's mirror.
install = $(UV) pip install --quiet --python $(BIN)/python --no-deps $(1) \
	|| { echo "uv could not, so pip will try."; $(PIP) $(1); }
FLOORS := .tools/floors
COMPILE := $(UV) pip compile pyproject.toml --quiet --universal --generate-hashes \
	--python-version 3.11 --no-header --no-annotate

.PHONY: help demo test lint bench chaos reference lock floors programs
.NOTPARALLEL:
# Tests and benchmarks start many processes, which would each compile the source again.
unexport PYTHONDONTWRITEBYTECODE

help: ## List these targets
	@sed -n 's/^\([a-z]*\):.*## \(.*\)/make \1:\2/p' Makefile | awk -F: '{printf "%-16s%s\n", $$1, $$2}'

demo: .venv/.demo ## Run the example shop; needs no key
	@exec $(BIN)/sayso demo $(ARGS)

# Left in the order that conftest.py gives them, the quick files fill the end.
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

reference: .venv/.runtime ## Write docs/reference from the code
	$(BIN)/python -m scripts.reference

lock: .venv/.uv ## Write the lock files from pyproject.toml; ARGS=--upgrade moves the pins
	$(COMPILE) --all-extras --group dev $(ARGS) -o requirements-dev.lock
	$(COMPILE) --constraint requirements-dev.lock -o requirements.lock
	$(COMPILE) --constraint requirements-dev.lock --extra otel -o requirements-image.lock
	echo uv | $(subst pyproject.toml,-,$(COMPILE)) $(ARGS) -o requirements-uv.lock

floors: programs ## Run the tests on the lowest versions that pyproject.toml allows
	$(UV) venv --quiet --clear --seed --python $(BIN)/python $(FLOORS)
	$(UV) pip compile pyproject.toml --quiet --all-extras --resolution lowest-direct \
		--python $(FLOORS) -o $(FLOORS)/lowest.txt
	$(UV) pip install --quiet --python $(FLOORS) --constraint $(FLOORS)/lowest.txt \
		--group dev -e ".[langgraph,openai-agents,otel]"
	$(FLOORS)/bin/pytest -n 3 --dist loadfile --no-loadscope-reorder $(ARGS)

programs: .venv/.dev
	@$(BIN)/python -m tests.support.programs & \
	$(BIN)/python -m tests.support.mcp_servers && $(BIN)/python -m tests.support.packages; \
	status=$$?; wait $$! && exit $$status

# Each stamp is written last, so a set-up that was interrupted is done again.
.venv/.created:
	@echo "Installing Sayso and its libraries into .venv (once)..."
	@PYTHON="$(PYTHON)" sh scripts/make-venv.sh .venv
	@touch $@

.venv/.uv: requirements-uv.lock .venv/.created
	@$(PIP) --require-hashes -r requirements-uv.lock
	@touch $@

.venv/.runtime: requirements.lock pyproject.toml .venv/.uv
	@$(call install,--require-hashes -r requirements.lock)
	@$(call install,-e .)
	@touch $@

# The first import compiles the libraries. These do that on two cores while the demo fetches Temporal.
.venv/.demo: .venv/.runtime
	@for part in sayso.server sayso.agents.serving; do \
		$(BIN)/python -c "import gc; gc.disable(); import $$part" & done
	@touch $@

.venv/.dev: requirements-dev.lock .venv/.runtime
	@echo "Installing the test and lint tools into .venv (once)..."
	@$(call install,--require-hashes -r requirements-dev.lock)
	@touch $@
