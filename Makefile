PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
PYTEST = $(BIN)/pytest -n auto --dist worksteal
UV_INSTALL = $(BIN)/uv pip install --quiet --python $(VENV) --editable
TOOLS ?= $(CURDIR)/.tools/bin
# These programs are for trying things out, so a short build comes first: no optimization or debug data, less garbage
# collection in the compiler, and none of Prometheus's service discovery. With the same flags, they share packages.
GO_FLAGS ?= -gcflags='all=-N -l -dwarf=false' -ldflags='-s -w'
GO_BUILD = GOGC=400 CGO_ENABLED=0 go build -buildvcs=false -tags remove_all_sd $(GO_FLAGS)

# Many tests start a Python process, and each would compile taskspan again. Container images often set this.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-all lint docs bench bench-stack generate stack programs

demo: $(VENV)/.base
	$(BIN)/taskspan demo

test: $(VENV)/.test
	$(PYTEST) -m "not slow"

test-slow: $(VENV)/.test
	$(PYTEST) -m slow

test-all: $(VENV)/.test
	$(PYTEST)

lint: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.docs
	$(BIN)/zensical build --clean --strict

bench: $(VENV)/.test
	status=0; for each in overhead process growth masking conversations reading task_bytes; do \
		$(BIN)/python benchmarks/$$each.py || status=1; \
	done; exit $$status

bench-stack: $(VENV)/.test programs
	PATH="$(TOOLS):$$PATH" $(BIN)/python benchmarks/to_jaeger.py
	PATH="$(TOOLS):$$PATH" $(BIN)/python benchmarks/from_jaeger.py

generate: $(VENV)/.test
	$(BIN)/python scripts/generate_semconv.py
	$(BIN)/python scripts/generate_dashboard.py
	$(BIN)/python scripts/generate_reference.py

stack: programs
	@PATH="$(TOOLS):$$PATH" exec $(PYTHON) stack/run.py

programs: $(TOOLS)/jaeger $(TOOLS)/otelcol $(TOOLS)/prometheus

$(TOOLS)/jaeger: stack/jaeger/go.mod
	cd stack/jaeger && $(GO_BUILD) -o $@ github.com/jaegertracing/jaeger/cmd/jaeger

$(TOOLS)/otelcol: stack/collector/go.mod stack/collector/main.go
	cd stack/collector && $(GO_BUILD) -o $@ .

# Prometheus is a tool of the Collector's module, since the two have most of their packages in common.
$(TOOLS)/prometheus $(TOOLS)/promtool: stack/collector/go.mod
	cd stack/collector && $(GO_BUILD) -o $@ github.com/prometheus/prometheus/cmd/$(@F)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

# OpenTelemetry's instrumentations and the frameworks pin each other's releases. pip takes many minutes to settle those
# pins, or gives up, so uv installs the extras.
$(BIN)/uv: | $(BIN)/pip
	$(BIN)/pip install --quiet uv

$(VENV)/.test $(VENV)/.lint $(VENV)/.docs: $(VENV)/.%: pyproject.toml | $(BIN)/uv
	$(UV_INSTALL) '.[$*]'
	touch $@

$(VENV)/.frameworks: pyproject.toml | $(BIN)/uv
	$(UV_INSTALL) '.[test,frameworks]'
	touch $@ $(VENV)/.test
