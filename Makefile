# Needs only Python 3.11 or later. Each target sets up .venv first. ARGS is passed on: make run ARGS="--port 8080"
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
INSTALL = $(BIN)/python -m pip install -qq --disable-pip-version-check --constraint constraints.txt $(PIP_OPTIONS) --editable
# Otherwise each of the tests' many processes would compile the source anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run dev test lint bench chaos fuzz editor-libraries

run: $(VENV)/.run
	$(BIN)/farend up --demo $(ARGS)

dev: $(VENV)/.dev

# More workers than cores, since many tests mostly wait.
test: $(VENV)/.dev
	$(BIN)/python -m pytest -q -n 5 --dist worksteal $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks $(ARGS)

chaos: $(VENV)/.dev
	$(BIN)/python -m tests.far_end.chaos $(ARGS)

# Ten minutes for each target, or as long as ARGS=-max_total_time=SECONDS says. `make -j3 fuzz` runs them side by side.
fuzz: fuzz-flow fuzz-template fuzz-manifest
fuzz-%: $(VENV)/.fuzz
	$(BIN)/python -m tests.fuzz $* $(ARGS)

# Needs Node.js. The bundle is committed, so this is only for changing flows/editor/bundle/.
editor-libraries:
	work=$$(mktemp -d) && trap 'rm -r "$$work"' EXIT && cp flows/editor/bundle/* "$$work" && cd "$$work" \
	&& npm install --silent --ignore-scripts && node build.js "$(CURDIR)/flows/static/flows/editor/vendor"

# These two need Node.js 20 or later, and the second also Chromium and either code-server or micromamba.
.PHONY: vsix test-vsix
vsix:
	npm install --silent --no-package-lock --ignore-scripts --prefix vscode
	rm -rf vscode/editor && cp -R flows/static/flows/editor vscode/editor
	cp LICENSE vscode/
	mkdir -p dist
	npm run --silent --prefix vscode package

CODE_SERVER ?= dist/code-server/bin/code-server
test-vsix: $(VENV)/.dev vsix $(CODE_SERVER)
	$(BIN)/python -m tests.far_end.code_server $(CODE_SERVER) dist/farend.vsix dist/screenshots

dist/code-server/bin/code-server:
	micromamba create --yes --quiet --prefix $(CURDIR)/dist/code-server --channel conda-forge code-server=4.114.0

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info < (3, 11) and sys.exit("Farend needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing Farend in $(VENV) ..."
	@$(INSTALL) .
	@touch $@

$(VENV)/.fuzz: $(VENV)/.run
	@$(BIN)/python -m pip install -qq --disable-pip-version-check atheris==3.0.0
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing Farend and its test tools in $(VENV) ..."
	@$(INSTALL) ".[dev,amqp,mqtt,otel,postgres,saxon,sftp,smtp,sql,xmlsec]"
	@touch $@ $(VENV)/.run
