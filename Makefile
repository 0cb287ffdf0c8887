ifeq ($(OS),Windows_NT)
PYTHON ?= py
BIN = $(VENV)/Scripts
else
PYTHON ?= python3
BIN = $(VENV)/bin
endif
VENV ?= .venv
OUT ?= runs/demo

.PHONY: demo test test-gpu lint

demo: $(VENV)/.installed
	$(BIN)/dsg demo --out $(OUT)

test: $(VENV)/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses 2 --dist loadfile

test-gpu: $(VENV)/.installed-dev
	@$(BIN)/python -c 'import sys, torch; torch.cuda.is_available() or sys.exit("PyTorch finds no NVIDIA GPU. Check the driver, and that this build of PyTorch has CUDA.")'
	HF_HUB_OFFLINE=1 $(BIN)/pytest -q -rs -m gpu

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(VENV)/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; (3, 11) <= sys.version_info < (3, 15) or sys.exit("DSG needs Python 3.11 to 3.14. Try: make PYTHON=python3.11")'
	@$(PYTHON) -c 'import platform, sys; (sys.platform, platform.machine()) != ("darwin", "x86_64") or sys.exit("PyTorch has no build for Intel Macs. On Apple silicon, use an arm64 Python.")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --constraint constraints.txt --editable .
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/pip install --constraint constraints.txt --editable ".[audio,speakers,dev]"
	touch $@
