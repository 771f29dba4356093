# make train ARGS="data.path=photos"    make test    make lint    make test-gpu
PYTHON ?= $(shell for name in python3 python3.13 python3.12 python3.11; do \
	$$name -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))' 2>/dev/null \
	&& echo $$name && break; done)
VENV ?= .venv
BIN := $(VENV)/bin
TRAIN_EXTRA := $(if $(shell nvidia-smi -L 2>/dev/null | grep '^GPU'),gpu,cpu)

.PHONY: train test test-gpu lint

train: $(VENV)/installed-$(TRAIN_EXTRA)
	@$(BIN)/python train.py $(ARGS)

test: $(VENV)/installed-dev
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

# It installs nothing, so it works offline and in an environment of your own.
GPU_PYTHON ?= $(if $(VIRTUAL_ENV)$(CONDA_PREFIX),python,$(if $(wildcard $(BIN)/python),$(BIN)/python,$(PYTHON)))
test-gpu:
	$(GPU_PYTHON) -m benchmarks gpu $(ARGS)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/pip:
	@test -n "$(PYTHON)" || { echo "flowers needs Python 3.11 to 3.13: make PYTHON=/path/to/python"; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".$(if $(filter cpu,$*),,[$*])"
	@touch $@
