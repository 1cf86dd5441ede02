PYTHON ?= python3
LABEL_STUDIO_VERSION ?= 1.23.2

# On Linux, PyPI's torch brings several GB of CUDA. GPU=1 asks for that build.
ifeq ($(shell uname -s)$(GPU),Linux)
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu
endif

BIN := .venv/bin
PIP := $(BIN)/pip install --disable-pip-version-check --constraint requirements.txt
PYTEST := $(BIN)/pytest --numprocesses 2 --dist worksteal --durations 30
STUDIO := .venv-label-studio-$(LABEL_STUDIO_VERSION)
export LABEL_STUDIO_PROGRAM := $(abspath $(STUDIO))/bin/label-studio

# UV=1 installs with uv, which is much faster but does not read pip's configuration.
ifdef UV
install-in = $(1)/bin/pip install --disable-pip-version-check --constraint requirements.txt uv \
	&& $(1)/bin/uv pip install --quiet --python $(1)
else
install-in = $(1)/bin/pip install --disable-pip-version-check
endif

# These reach the demo through the environment, so that no character in them needs quoting.
override TEXTS := $(value TEXTS)
override LABELS := $(value LABELS)
override FIELD := $(value FIELD)
export TEXTS LABELS FIELD ENCODING

.PHONY: help demo test check lint simulate bench install pins

help:
	@echo 'make demo       Label Studio and nextspan, with a sample or TEXTS=file LABELS=a,b [FIELD=name]'
	@echo 'make simulate   learning curves on the sample'
	@echo 'make install    only the nextspan command, in .venv'
	@echo 'make check      style, types, imports, and the quick tests'
	@echo 'make test       all the tests'
	@echo 'make bench      the benchmarks, on the corpora in CORPORA=folder'

demo: install $(STUDIO)/.installed
	@exec $(BIN)/nextspan demo --label-studio "$$LABEL_STUDIO_PROGRAM" $${TEXTS:+--texts="$$TEXTS"} \
		--labels="$$LABELS" $${FIELD:+--field="$$FIELD"} --encoding="$${ENCODING:-utf-8}"

simulate: install
	$(BIN)/nextspan simulate backend/nextspan/importing/sample.jsonl --out out/sample \
		--strategy coverage,RS,dpTE,hybrid,MNLP --tokens 300,600

test: .venv/.dev $(STUDIO)/.installed
	tests/install-programs.sh
	$(BIN)/python -m tests.support.compiled
	$(PYTEST) $(PYTEST_FLAGS)

check: lint
	$(PYTEST) --ignore tests/live -m 'not slow' $(PYTEST_FLAGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev $(STUDIO)/.installed
	$(BIN)/python -m benchmarks.labels budgets updates
	$(BIN)/python -m benchmarks.speed a_round a_large_pool updates encoding
	$(BIN)/python -m benchmarks.live labelling
	$(BIN)/python -m benchmarks.load team

install: .venv/.installed

.venv/.installed: requirements.txt pyproject.toml
	@$(PYTHON) tools/check_python.py
	@echo '== Installing nextspan in .venv'
	$(PYTHON) -m venv .venv
	$(PIP) --no-deps torch $(if $(TORCH_INDEX),--retries 1 --timeout 20 --extra-index-url $(TORCH_INDEX)) \
		|| $(PIP) --no-deps torch
	$(call install-in,.venv) --constraint requirements.txt --editable .
	@touch $@

.venv/.dev: .venv/.installed
	$(call install-in,.venv) --constraint requirements.txt --editable '.[dev]'
	@touch $@

$(STUDIO)/.installed:
	@$(PYTHON) tools/check_python.py --label-studio
	@echo '== Installing Label Studio in $(STUDIO)'
	$(PYTHON) -m venv $(STUDIO)
	$(call install-in,$(STUDIO)) label-studio==$(LABEL_STUDIO_VERSION)
	@touch $@

# Keeps the pins that still fit pyproject.toml. torch's own GPU packages are left to torch.
pins: .venv/.dev
	$(BIN)/uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file requirements.txt
	grep -Ev '^(nvidia-|cuda-|triton)' requirements.txt > requirements.new
	mv requirements.new requirements.txt
