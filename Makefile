PYTHON ?= python3
BIN := .venv/bin
# cuda12 or cuda13, whichever suits this machine's driver; empty without one.
CUDA := $(shell $(PYTHON) -I gbdt_gpu/backends/cuda/driver.py)
comma := ,
# The tests compile every kernel with NVRTC, which needs no GPU but exists only for some systems.
TEST_CUDA := $(or $(CUDA),$(if $(filter Linux,$(shell uname -s)),cuda13))
DEMO_EXTRAS := demo$(if $(CUDA),$(comma)$(CUDA))
TEST_EXTRAS := demo,dev$(if $(TEST_CUDA),$(comma)$(TEST_CUDA))
COMPOSE ?= docker compose

# What leans most on other libraries: tables, files, Numba's cache, NVRTC, Dask and scikit-learn.
LOWEST_TESTS ?= tests/data/table/test_columns.py tests/data/table/test_arrow_views.py \
	tests/io/test_formats.py tests/backends/cpu/test_caching.py tests/dask/test_cluster.py \
	tests/estimators/test_estimators.py tests/classic/test_outliers.py \
	tests/data/encoding/test_words.py \
	'tests/backends/cuda/test_compiler.py::test_kernels_compile_without_spills_and_launches_fit[75]'

.PHONY: demo test test-lowest lint bench gpu-budget docs images manifests

demo: .venv/with-$(DEMO_EXTRAS)
	$(BIN)/gbdt-gpu demo

test: lint
	$(BIN)/pytest -q -n auto --maxprocesses 8

# With the lowest version of each dependency that pyproject.toml allows.
test-lowest: build/lowest/installed
	build/lowest/bin/pytest -q -m 'not emulated and not gpu' $(LOWEST_TESTS) $(FLAGS)

build/lowest/installed: pyproject.toml
	$(PYTHON) -m venv --clear build/lowest
	build/lowest/bin/pip install --quiet --disable-pip-version-check uv
	build/lowest/bin/uv pip install --quiet --python build/lowest --resolution lowest-direct \
		--editable '.[dask,excel,onnx,plot,s3$(if $(TEST_CUDA),$(comma)cuda12)]'
	build/lowest/bin/uv pip install --quiet --python build/lowest cryptography hypothesis polars pytest
	touch $@

lint: .venv/with-$(TEST_EXTRAS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# For the full sizes: make bench FLAGS=--full
bench: .venv/with-$(TEST_EXTRAS),bench
	$(BIN)/python -m bench $(FLAGS)

# Beside another commit than the last release: make gpu-budget FLAGS='--beside COMMIT'
gpu-budget: .venv/with-$(TEST_EXTRAS)
	$(BIN)/python -m bench.budget $(FLAGS)

# Builds the manual into build/site, and fails on a broken link or anchor.
docs: .venv/with-$(TEST_EXTRAS)
	$(BIN)/python -m docs.parameters > docs/parameters.md
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

# Options: make images FLAGS=--help
images: .venv/with-$(TEST_EXTRAS)
	$(BIN)/python docker/images.py $(FLAGS)

manifests: build/schemas/bin/kubernetes-validate
	$(COMPOSE) -f docker/compose.yaml config --quiet
	$(COMPOSE) -f docker/compose.yaml -f docker/compose.gpu.yaml config --quiet
	$< --strict docker/job.yaml

build/schemas/bin/kubernetes-validate:
	$(PYTHON) -m venv build/schemas
	build/schemas/bin/pip install --quiet --disable-pip-version-check kubernetes-validate==1.37.0

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/with-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$*]'
	touch '$@'
