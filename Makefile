PYTHON ?= python3
BIN := .venv/bin
LOWEST ?= .venv-lowest
PYTEST = OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

# Packages are installed without bytecode, and each start would compile torch again if it could not be kept.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-all test-extras test-lowest lint gpu-check kernel-builds

install: .venv/compiled

.venv/installed: pyproject.toml setup.py constraints.txt
	$(PYTHON) .ci/install.py .venv --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

# Only a small part of the packages is ever imported. This compiles most of that part, once.
.venv/compiled: .venv/installed
	$(BIN)/python -c "import hybridmem.cli, peft; from hybridmem import Agent; from transformers import pipeline"
	touch $@

$(LOWEST)/installed: pyproject.toml setup.py
	$(PYTHON) .ci/install.py $(LOWEST) --quiet --resolution lowest-direct --upgrade --editable ".[test]"
	touch $@

demo: install
	$(BIN)/hybridmem demo

test: install
	$(PYTEST) -m "not slow" $(ARGS)

test-all: install
	$(PYTEST) $(ARGS)

# The tests that `dev` skips: llama.cpp is compiled, Ray is large, and OpenEnv needs an older mcp, so it stands apart.
test-extras: install
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[llama,ray]"
	$(BIN)/pip install --quiet --upgrade --target .venv/openenv "openenv>=0.10"
	$(BIN)/pytest tests/eval tests/server -k "llama_cpp or replicas"
	PYTHONPATH=.venv/openenv $(BIN)/pytest tests/train/test_openenv.py

# The quick tests, on the oldest release of each dependency that pyproject.toml allows.
test-lowest: BIN := $(LOWEST)/bin
test-lowest: $(LOWEST)/installed
	$(PYTEST) -m "not slow" $(ARGS)

# For a GPU image that has the torch stack and no network, so it installs nothing.
gpu-check:
	PYTHONPATH=src $(PYTHON) -m hybridmem.cli.gpu_check $(ARGS)

# Builds every kernel for sm_90 under the GPU image's Triton and under the newest. It fails on a spill, and needs no GPU.
kernel-builds: install
	$(BIN)/pip install --quiet --no-deps --upgrade --target .venv/triton-oldest "triton==3.6.*"
	$(BIN)/pip install --quiet --no-deps --upgrade --target .venv/triton-newest triton
	PYTHONPATH=.venv/triton-oldest $(BIN)/hybridmem bench kernels --compile-only
	PYTHONPATH=.venv/triton-newest $(BIN)/hybridmem bench kernels --compile-only

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
