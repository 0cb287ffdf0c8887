ifeq ($(OS),Windows_NT)
PYTHON ?= py
SCRIPTS = Scripts
else
PYTHON ?= python3
SCRIPTS = bin
endif
VENV ?= .venv
BIN = $(VENV)/$(SCRIPTS)
OUT ?= runs/demo
LOWEST = $(VENV)/lowest
# Between them they use every requirement, and spend little time in pretrained models.
LOWEST_TESTS = tests/modeling_dsg tests/datasets_dsg $(addprefix tests/dsg/test_,evaluation.py report.py review.py) \
	$(addprefix --ignore=tests/datasets_dsg/test_,findings.py summaries.py) -k "not ablation"

.PHONY: demo test test-lowest test-gpu lint

demo: $(VENV)/.installed
	$(BIN)/dsg demo --out $(OUT)

test: $(VENV)/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses 2 --dist loadfile

test-lowest: $(LOWEST)/.installed
	OMP_NUM_THREADS=1 $(LOWEST)/$(SCRIPTS)/pytest -q --numprocesses 2 --dist loadfile $(LOWEST_TESTS)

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

# Every requirement at the lowest version that pyproject.toml allows.
$(LOWEST)/.installed: pyproject.toml .ci/lowest_versions.py
	$(PYTHON) -m venv --clear $(LOWEST)
	$(PYTHON) .ci/lowest_versions.py > $(LOWEST)/constraints.txt
	$(LOWEST)/$(SCRIPTS)/pip install --no-compile --constraint $(LOWEST)/constraints.txt --editable ".[audio,speakers,dev]"
	touch $@
