PYTHON ?= python3
VENV ?= .venv
FUZZ_SECONDS ?= 300
BIN := $(abspath $(VENV))/bin
RUNTIMES := $(or $(WHYOOM_TEST_RUNTIMES),$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/whyoom-runtimes)
NATIVE := src/whyoom/native
LIBRARIES := $(NATIVE)/*.so src/whyoom/observe/probe/*.so
WARNINGS := -O2 -std=gnu11 -Wall -Wextra -Wshadow -Wformat=2 -Werror
# These judge the supervisor's sampling, which needs a core to itself.
ALONE := $(addprefix tests/live/test_,endings.py measurement.py watch.py)
OLD_TORCH := 2.1.2 2.4.1 2.7.1
SIDE_BY_SIDE := --numprocesses 2 --dist loadgroup
PYTHON_VERSIONS := 3.8 3.9 3.10 3.11 3.12 3.13 3.14
PYTHONS ?= $(PYTHON_VERSIONS:%=$(abspath $(VENV))/python-%/bin/python)
ALSO_FOR_3.8 := 'pytorch=2.4=cpu*' # the last for the oldest Python
MACHINE := $(shell uname -m)
CONDA_PLATFORM := linux-$(MACHINE:x86_64=64)
WHEEL_CC := $(abspath $(VENV))/toolchain/bin/$(MACHINE)-conda-linux-gnu-gcc
# Whatever comes from conda-forge must run on the oldest glibc that the wheel is for.
FROM_CONDA_FORGE := CONDA_OVERRIDE_GLIBC=2.17 micromamba create --yes --quiet --channel conda-forge --prefix

export PATH := $(BIN):$(PATH)

.PHONY: demo setup test-fast test test-slow snapshots record test-frameworks test-mixed test-trax test-trackers test-stacks test-vllm test-cuda12 test-old-torch test-gpu lint test-pythons bench bench-card bench-fit bench-searches bench-jax bench-lora bench-remedies bench-explain bench-ranks bench-page fuzz schema reference clean
.PHONY: wheel test-install lint-workflows

demo: $(VENV)/.cuda $(VENV)/.whyoom
	mkdir -p build
	PATH="$(abspath $(VENV))/cuda/bin:$$PATH" $(BIN)/whyoom fit --gpu t4 --plan build/whyoom-plan.toml examples/too_large.py

setup: $(VENV)/.frameworks $(VENV)/.cuda $(VENV)/.whyoom

# Unit and replay tests, which need no framework.
test-fast: $(VENV)/.whyoom
	$(BIN)/pytest $(SIDE_BY_SIDE) tests/unit tests/replay

test: setup
	$(BIN)/pytest $(ALONE)
	$(BIN)/pytest $(SIDE_BY_SIDE) $(addprefix --ignore=,$(ALONE) tests/frameworks)

test-slow: setup
	tests/frameworks/install
	tests/frameworks/install jax_between
	$(BIN)/pytest $(SIDE_BY_SIDE) -m slow

# Writes the snapshots anew, after a change of wording: make snapshots TESTS=tests/live/test_fix.py
snapshots: $(VENV)/.whyoom
	$(BIN)/pytest --snapshot-update -m "not install and not mixed and not stacks and not trackers and not old_torch and not trax and not vllm" $(or $(TESTS),tests/unit tests/replay)

# Runs the jobs of tests/support/cases.py and stores their recordings; all take 25 minutes: make record CASES="gpu.wide*"
record: setup
	tests/frameworks/install
	set -f; $(BIN)/python tests/support/recordings.py $(CASES)

# Needs R, and micromamba for Julia. The runtimes are kept under ~/.cache/whyoom-runtimes.
test-frameworks: $(VENV)/.cuda $(VENV)/.whyoom
	tests/frameworks/install
	$(BIN)/pytest $(SIDE_BY_SIDE) tests/frameworks

# CuPy, JAX and PyTorch on one virtual card.
test-mixed: $(VENV)/.whyoom
	tests/frameworks/install mixed
	$(BIN)/pytest -m mixed

test-trax: $(VENV)/.whyoom
	tests/frameworks/install trax
	$(BIN)/pytest -m trax

# Weights & Biases, Comet, MLflow and datasets in a trial, against mock servers.
test-trackers: $(VENV)/.trackers $(VENV)/.whyoom
	$(BIN)/pytest -m trackers tests/live/test_online.py

# TRL, bitsandbytes, Liger, DeepSpeed, FSDP, Diffusers, sentence-transformers, LitGPT and torchtitan on the virtual card.
test-stacks: $(VENV)/.stacks $(VENV)/.whyoom
	WHYOOM_TEST_STACKS_PYTHON=$(abspath $(VENV))/stacks/bin/python $(BIN)/pytest --numprocesses 2 -m stacks tests/live

test-vllm: $(VENV)/.vllm $(VENV)/.whyoom
	WHYOOM_TEST_VLLM=$(abspath $(VENV))/vllm/bin $(BIN)/pytest -m vllm tests/live/test_gpu_inference.py

# The virtual card's tests again, under a PyTorch that was built for CUDA 12.
test-cuda12: $(VENV)/.cuda12 $(VENV)/.whyoom
	WHYOOM_TEST_CUDA_PYTHON=$(abspath $(VENV))/cuda12/bin/python $(BIN)/pytest -m "not gpu and not stacks and not vllm" tests/live/test_virtual_card.py tests/live/test_gpu_*.py

# CUDA builds of these versions, 5 GB each, on the host and on the virtual card.
test-old-torch: $(OLD_TORCH:%=$(VENV)/.torch-%) $(VENV)/.whyoom
	WHYOOM_TEST_OLD_TORCH="$(OLD_TORCH:%=$(abspath $(VENV))/torch-%/bin/python)" $(BIN)/pytest -m old_torch tests/live/test_old_torch.py

# These skip without a GPU.
test-gpu: $(VENV)/.cuda $(VENV)/.whyoom
	if command -v nvidia-smi; then tests/frameworks/install jax_on_a_gpu; fi
	$(BIN)/pytest -m gpu -rsP

lint: $(VENV)/.whyoom
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	for library in tap guest card retry reads; do $(CC) $(WARNINGS) -fPIC -shared $(NATIVE)/$$library/*.c -o /dev/null || exit 1; done

lint-workflows: $(VENV)/.tools
	PATH="$(abspath $(VENV))/tools/bin:$$PATH" actionlint .github/workflows/*.yml

# The probe under every CPython that it knows. For your own, each with NumPy: make test-pythons PYTHONS="python3.8 python3.13"
test-pythons: $(VENV)/.whyoom $(if $(filter file,$(origin PYTHONS)),$(PYTHON_VERSIONS:%=$(VENV)/.python-%))
	WHYOOM_TEST_PYTHONS="$(PYTHONS)" $(BIN)/pytest tests/live/test_interpreters.py

# The source archive, and from it a wheel for glibc 2.17 and later, in dist/. auditwheel refuses one that needs more.
wheel: $(VENV)/.toolchain $(VENV)/.packaging
	rm -rf build/wheel dist src/*.egg-info/SOURCES.txt
	WHYOOM_REQUIRE_NATIVE=1 CC="$(WHEEL_CC)" LDSHARED="$(WHEEL_CC) -shared -Wl,--strip-debug" \
		$(VENV)/packaging/bin/python -m build --quiet --outdir build/wheel
	PATH="$(abspath $(VENV))/packaging/bin:$$PATH" \
		auditwheel repair --plat manylinux_2_17_$(MACHINE) --only-plat --wheel-dir dist build/wheel/*.whl
	mv build/wheel/*.tar.gz dist
	$(VENV)/packaging/bin/twine check --strict dist/*

# Installs what `wheel` built as users do: by pip, pipx and uv, without a compiler, and under glibc 2.17.
test-install: wheel $(VENV)/.whyoom $(VENV)/.tools $(PYTHON_VERSIONS:%=$(VENV)/.python-%)
	PATH="$$PATH:$(abspath $(VENV))/tools/bin" $(BIN)/pytest -m install tests/install tests/live/test_completion.py

# Over an hour. For less: make bench JOBS="transformer --rounds 1"
bench: $(VENV)/.torch $(VENV)/.cuda $(VENV)/.whyoom $(VENV)/.peers
	$(BIN)/python -m compileall -q src
	$(BIN)/python benchmarks/overhead.py --peers $(VENV)/peers $(JOBS)

bench-card: $(VENV)/.cuda $(VENV)/.whyoom
	$(BIN)/python benchmarks/prediction.py $(VENV)/cuda/bin/python

bench-fit: $(VENV)/.cuda $(VENV)/.whyoom
	$(BIN)/python benchmarks/fit.py $(VENV)/cuda/bin/python

bench-jax: $(VENV)/.whyoom
	tests/frameworks/install jax_current
	$(BIN)/python benchmarks/prediction.py $(RUNTIMES)/jax_current/bin/python --only flax

# For one half: make bench-searches ONLY=largest, or ONLY=endless
bench-searches: $(VENV)/.cuda $(VENV)/.whyoom
	$(BIN)/python benchmarks/searches.py $(VENV)/cuda/bin/python $(ONLY)

bench-lora: $(VENV)/.stacks $(VENV)/.whyoom
	$(BIN)/python benchmarks/prediction.py $(VENV)/stacks/bin/python --only lora

bench-remedies: $(VENV)/.torch $(VENV)/.whyoom
	tests/frameworks/install
	$(BIN)/python benchmarks/remedies.py

bench-explain: $(VENV)/.whyoom
	$(BIN)/python -m compileall -q src
	$(BIN)/python benchmarks/logs.py
	$(BIN)/python benchmarks/snapshots.py

bench-ranks: $(VENV)/.torch $(VENV)/.whyoom
	$(BIN)/python benchmarks/ranks.py

# Needs chromium and chromedriver.
bench-page: $(VENV)/.frameworks $(VENV)/.whyoom
	$(BIN)/python benchmarks/page.py

# Replay a finding with: PYTHONPATH=.venv/atheris .venv/bin/python fuzz/READER.py build/fuzz FILE
fuzz: $(VENV)/.whyoom $(VENV)/.atheris
	$(BIN)/python fuzz/seeds.py build/fuzz $(SEEDS)
	for reader in logs recordings; do \
		PYTHONPATH=$(VENV)/atheris $(BIN)/python fuzz/$$reader.py build/fuzz -max_total_time=$(FUZZ_SECONDS) || exit 1; done

schema: $(VENV)/.whyoom
	$(BIN)/python -c 'from whyoom.report.model import json_schema; print(end=json_schema())' > docs/report.schema.json

reference: $(VENV)/.whyoom
	$(BIN)/python -c 'from whyoom.report.reference import markdown; print(end=markdown())' > docs/cause-reference.md

clean:
	rm -rf $(VENV) build dist src/*.egg-info $(LIBRARIES)

$(VENV)/.made:
	$(PYTHON) -m venv $(VENV)
	touch $@

# After whyoom, so that two installers never write to one environment at once.
$(VENV)/.torch: tests/requirements.txt | $(VENV)/.whyoom
	$(BIN)/pip install --quiet --constraint $< torch numpy
	touch $@

$(VENV)/.frameworks: tests/requirements.txt $(VENV)/.torch
	$(BIN)/pip install --quiet --requirement $<
	touch $@

$(VENV)/.cuda: tests/requirements-cuda.txt | $(VENV)/.made
	$(PYTHON) -m venv $(VENV)/cuda
	$(VENV)/cuda/bin/pip install --quiet --requirement $<
	touch $@

# It borrows the CUDA build of PyTorch.
$(VENV)/.stacks: tests/requirements-stacks.txt tests/requirements-stacks-alone.txt $(VENV)/.cuda
	$(PYTHON) -m venv $(VENV)/stacks
	cd $(VENV)/stacks/lib/python*/site-packages && echo $(abspath $(VENV))/cuda/lib/python*/site-packages > cuda.pth
	$(VENV)/stacks/bin/pip install --quiet --requirement $<
	$(VENV)/stacks/bin/pip install --quiet --no-deps --requirement tests/requirements-stacks-alone.txt
	touch $@

# A trial cannot keep bytecode, so it is compiled here.
$(VENV)/.vllm: | $(VENV)/.whyoom $(VENV)/.python-3.12
	$(BIN)/pip install --quiet uv
	$(BIN)/uv venv --quiet --clear --python $(VENV)/python-3.12/bin/python $(VENV)/vllm
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(VENV)/vllm 'vllm>=0.36,<0.37'
	touch $@

$(VENV)/.trackers: | $(VENV)/.made
	$(PYTHON) -m venv $(VENV)/trackers
	$(VENV)/trackers/bin/pip install --quiet comet_ml datasets mlflow wandb
	touch $@

$(VENV)/.python-%: | $(VENV)/.made
	rm -rf $(VENV)/python-$*
	$(FROM_CONDA_FORGE) $(abspath $(VENV))/python-$* python=$* numpy pip $(ALSO_FOR_$*)
	touch $@

# Its file of specs would write this folder into each library's search path.
$(VENV)/.toolchain: | $(VENV)/.made
	rm -rf $(VENV)/toolchain
	$(FROM_CONDA_FORGE) $(abspath $(VENV))/toolchain gcc_impl_$(CONDA_PLATFORM)=14 sysroot_$(CONDA_PLATFORM)=2.17
	rm -f $(VENV)/toolchain/lib/gcc/*/*/specs
	touch $@

$(VENV)/.tools: | $(VENV)/.made
	rm -rf $(VENV)/tools
	$(FROM_CONDA_FORGE) $(abspath $(VENV))/tools actionlint shellcheck bubblewrap bash coreutils zsh fish
	touch $@

$(VENV)/.packaging: | $(VENV)/.made
	$(PYTHON) -m venv $(VENV)/packaging
	$(VENV)/packaging/bin/pip install --quiet auditwheel build patchelf pipx twine uv
	touch $@

$(VENV)/.peers: | $(VENV)/.made
	$(BIN)/pip install --quiet --target $(VENV)/peers memray scalene
	touch $@

$(VENV)/.atheris: | $(VENV)/.made
	$(BIN)/pip install --quiet --target $(VENV)/atheris atheris
	touch $@

$(VENV)/.cuda12: tests/requirements-cuda.txt | $(VENV)/.made
	$(PYTHON) -m venv $(VENV)/cuda12
	grep -v '^torch' $< | $(VENV)/cuda12/bin/pip install --quiet torch==2.9.1 torchvision==0.24.1 --requirement /dev/stdin
	touch $@

$(VENV)/.torch-%: | $(VENV)/.made
	$(PYTHON) -m venv $(VENV)/torch-$*
	$(VENV)/torch-$*/bin/pip install --quiet torch==$* 'numpy<2'
	touch $@

$(VENV)/.whyoom: pyproject.toml setup.py $(wildcard $(NATIVE)/*/*.[ch]) | $(VENV)/.made
	rm -f $(LIBRARIES)
	$(BIN)/pip install --quiet --editable '.[dev]'
	@test -f $(NATIVE)/libwhyoom_tap.so -a -f $(NATIVE)/libwhyoom_card.so -a -f src/whyoom/observe/probe/guest.so || { echo "The native part needs a C compiler."; exit 1; }
	touch $@
