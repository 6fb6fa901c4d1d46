PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
APP_READY := $(VENV)/.app-ready
INSTALL := $(BIN)/uv pip install --python $(VENV) --compile-bytecode --constraint constraints.txt --editable
ALL_PAPERS := $(patsubst papers/%/reproduce.py,%,$(wildcard papers/*/reproduce.py))
PAPER ?= all
PAPERS := $(if $(filter all,$(PAPER)),$(ALL_PAPERS),$(PAPER))
AVX2_ENVIRONMENT := ONEDNN_MAX_CPU_ISA=AVX2 ATEN_CPU_CAPABILITY=avx2 MKL_ENABLE_INSTRUCTIONS=AVX2
NETWORK_TESTS := tests/test_devices.py tests/test_narrow_networks.py tests/common/models/test_cpu_ops.py tests/papers/*/models

ifneq ($(filter-out $(ALL_PAPERS),$(PAPERS)),)
$(error PAPER must be all or one of: $(ALL_PAPERS))
endif

# Paths reach the commands through the environment, so that the shell never interprets them.
export DATA SCALE

.PHONY: help setup reproduce compare records save-results results docs data dga-model oilwell-model leaves-model hazmat-model
.PHONY: lint bench bench-avx2 bench-cpu-ops bench-scale tensorboard clean
.PHONY: app pins test test-slow test-app test-avx2 test-gpu test-wheel test-lowest test-car

help: ## List these commands
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  make %-14s %s\n", $$1, $$2}' Makefile

setup: $(READY) ## Create .venv and install the project in it

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv
	$(INSTALL) '.[dev]'
	touch $@

$(APP_READY): $(READY)
	$(INSTALL) '.[app]'
	touch $@

pins: ## Pin in constraints.txt what pyproject.toml newly needs; UPGRADE=1 takes the newest of everything
	$(BIN)/uv pip compile pyproject.toml --quiet --all-extras --universal --python-version 3.11 --no-annotate \
		--custom-compile-command 'make pins' --output-file constraints.txt $(if $(UPGRADE),--upgrade)

app: $(APP_READY) ## Open the web app, to predict, correct labels and train: [PORT=7860]
	$(BIN)/python -m common.app $(if $(PORT),--port $(PORT))

reproduce: $(READY) ## Rerun a paper: PAPER=NAME|all [SCALE=quick|full] [DATA=NAME|PATH]
	@for paper in $(PAPERS); do \
		$(BIN)/python -m papers.$$paper.reproduce $${DATA:+--data "$$DATA"} $${SCALE:+--scale "$$SCALE"} || exit; \
	done
	$(if $(filter all,$(PAPER)),@$(BIN)/python -m common.cli.overview)

compare: $(READY) ## Compare the recipe best with its baselines: PAPER=NAME|all [DATA=NAME|PATH]
	@for paper in $(PAPERS); do \
		$(BIN)/python -m papers.$$paper.compare $${DATA:+--data "$$DATA"} || exit; \
	done

records: $(READY) ## Run the main experiments of the three large papers at full size (a day on a CPU): [PAPER=NAME]
	@for paper in $(filter hazmat leaves oilwell,$(PAPERS)); do \
		$(BIN)/python -m papers.$$paper.reproduce --scale full --main --seeds 3 --out runs/$$paper/full-size || exit; \
	done

save-results: ## Copy the results.json of the finished studies from runs/ to results/: [PAPER=NAME]
	@for path in $(wildcard $(foreach study,reproduce compare full-size,$(PAPERS:%=runs/%/$(study)/results.json))); do \
		target=results/$${path#runs/}; mkdir -p $${target%/*} && cp -v $$path $$target || exit; \
	done

results: $(READY) ## Rewrite docs/results.md and the README's tables from the records in results/
	$(BIN)/python -m common.cli.overview results --into README.md --markdown > docs/results.md.tmp
	mv docs/results.md.tmp docs/results.md

docs: $(READY) ## Rewrite docs/config-keys.md from the config classes
	$(BIN)/python -m common.cli.config_reference > docs/config-keys.md

data: $(READY) ## Download and verify the built-in datasets: [PAPER=NAME]
	$(BIN)/python -m common.cli.data $(PAPERS:%=papers.%.paper:PAPER)

dga-model: $(READY) ## Rebuild the bundled model of papers.dga
	rm -rf runs/dga/bundled
	$(BIN)/python -m papers.dga.train --data literature --recipe best --out runs/dga/bundled
	cp runs/dga/bundled/model.onnx papers/dga/assets/model.onnx

oilwell-model: $(READY) ## Rebuild the bundled model of papers.oilwell, from simulation
	$(BIN)/python -m papers.oilwell.build_model

leaves-model: $(READY) ## Rebuild the bundled model of papers.leaves, from leafsnap
	$(BIN)/python -m papers.leaves.build_model

hazmat-model: $(READY) ## Rebuild the bundled model of papers.hazmat
	$(BIN)/python -m papers.hazmat.build_model

test: $(READY) ## Run the tests that are not marked slow (offline)
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile -m 'not slow'

test-slow: $(READY) ## Run the tests marked slow (offline; those on real data need PAPERS_DATA)
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile -m slow

test-app: $(APP_READY) ## Test the web app in a real browser (needs Chromium or Chrome on PATH)
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest tests/browser/test_*.py

test-avx2: $(READY) ## Run the tests that train networks as on a CPU that has nothing beyond AVX2
	$(AVX2_ENVIRONMENT) OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile $(NETWORK_TESTS)

test-gpu: $(READY) ## On a CUDA GPU: run its tests, time training, and write results/gpu.json: [STUDIES=1]
	$(BIN)/python -m benchmarks.gpu $(PAPERS) $(if $(STUDIES),--studies)

test-wheel: $(READY) ## Train from the built wheel, and predict from it without torch (needs the network)
	VENV=$(VENV) .ci/wheel

test-lowest: $(READY) ## Train and predict with the lowest versions allowed (downloads 3 GB)
	VENV=$(VENV) .ci/lowest

test-car: $(READY) ## Run the pilot on a Donkey Car's numpy and OpenCV (needs the network)
	VENV=$(VENV) .ci/car

lint: $(READY) ## Run ruff, import-linter and mypy
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

bench: $(READY) ## Time training and prediction against their baselines: [PAPER=NAME]
	$(BIN)/python -m benchmarks $(PAPERS)

bench-avx2: $(READY) ## Time training as on a CPU that has nothing beyond AVX2: [PAPER=NAME]
	$(AVX2_ENVIRONMENT) $(BIN)/python -m benchmarks --only training $(PAPERS)

bench-cpu-ops: $(READY) ## Time a training step with and without each CPU rewrite of a layer, with AVX2 alone
	$(AVX2_ENVIRONMENT) $(BIN)/python -m benchmarks.cpu_ops

bench-scale: $(READY) ## Measure time and memory on ten times the usual data: [PAPER=NAME]
	$(BIN)/python -m benchmarks.scale $(PAPERS)

tensorboard: $(READY) ## Serve the logs of every run on loopback: [PORT=6006]
	$(BIN)/tensorboard --logdir runs --host 127.0.0.1 --port $(or $(PORT),6006)

# It builds no environment: without one, the project may be installed in PYTHON's.
clean: ## Empty the cache and the tools' caches; runs and built-in datasets stay
	$(or $(wildcard $(BIN)/python),$(PYTHON)) -m common.cli.clean
	rm -rf .hypothesis .mypy_cache .pytest_cache .ruff_cache
	find benchmarks common papers tests -name __pycache__ -prune -exec rm -rf {} +
