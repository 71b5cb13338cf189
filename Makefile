PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

# The extra that suits this machine's NVIDIA driver and cards, if any.
CUDA := $(shell $(PYTHON) -I gpuseg/backends/extras.py)
# The tests compile the kernels with NVRTC, which needs Linux but no GPU.
TEST_CUDA := $(or $(CUDA),$(if $(filter Linux,$(shell uname)),cuda13))
comma := ,

.PHONY: demo test test-lowest lint bench gpu-check wheels test-windows test-processors

demo: $(VENV)/demo.installed
	$(BIN)/python -m benchmarks.demo

test: $(VENV)/test.installed
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal

lint: $(VENV)/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: $(VENV)/test.installed
	$(BIN)/python -m gpuseg benchmark
	$(BIN)/python -m benchmarks.throughput

TARGETS = linux-x86_64 linux-aarch64 windows-x86_64 macos-aarch64 macos-x86_64

# All from this one machine, into dist/.
wheels: $(addprefix wheel-,$(TARGETS))
	$(BIN)/python -m build --sdist --no-isolation

wheel-%: $(VENV)/test.installed
	GPUSEG_TARGET=$* $(BIN)/python -m build --wheel --no-isolation

test-windows: wheel-windows-x86_64
	tools/test-windows $(TESTS)

test-processors: wheel-linux-x86_64 wheel-linux-aarch64
	tools/test-processors

# Installs nothing, so that it also runs on a machine with no network.
gpu-check:
	$(or $(wildcard $(BIN)/python),$(PYTHON)) -m benchmarks.gpu_check

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/demo.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[plot$(addprefix $(comma),$(CUDA))]" ziglang
	touch $@

$(VENV)/test.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[test$(addprefix $(comma),$(TEST_CUDA))]"
	touch $@

# The tests again, with the oldest release that pyproject.toml allows of each dependency.
test-lowest: $(BIN)/python
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(VENV)/lowest
	$(BIN)/uv pip compile --quiet --python $(BIN)/python --resolution lowest-direct --no-deps --no-annotate pyproject.toml \
		$(addprefix --extra=,arrow dask geo heic microscopy napari plot s3 zarr) > $(VENV)/lowest/pins.txt
	$(BIN)/uv pip install --quiet --python $(VENV)/lowest --constraints $(VENV)/lowest/pins.txt --editable ".[test]"
	$(VENV)/lowest/bin/python -m pytest $(TESTS)
