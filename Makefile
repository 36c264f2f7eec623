# Every target makes what it needs. Only Python 3.11+ and a C++ compiler have to be there.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
BUILT := pyproject.toml CMakeLists.txt $(wildcard src/kernels/*)
FUZZ_SECONDS ?= 180
WORKLOADS ?= all

.PHONY: demo test lint sanitize fuzz bench packages oldest reference clean

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-demo: $(BUILT) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

$(VENV)/.has-test: $(BUILT) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[test,lint]"
	@touch $@ $(VENV)/.has-demo

$(VENV)/.has-bench: $(BUILT) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[bench]"
	@touch $@ $(VENV)/.has-demo

demo: $(VENV)/.has-demo  ## A full regression on the Palmer penguins
	@$(BIN)/betahat fit examples/penguins.csv "body_mass_g ~ flipper_length_mm + species"

test: $(VENV)/.has-test
	$(BIN)/python -m pytest --quiet --numprocesses auto --maxprocesses 4 --dist loadfile -rs

lint: $(VENV)/.has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

sanitize: $(VENV)/.has-test  ## The kernels' tests under AddressSanitizer and UBSan (Linux, GCC)
	$(BIN)/python -m pip install --quiet --no-deps --upgrade --target build/sanitized . \
		--config-settings cmake.define.BETAHAT_SANITIZE=ON --config-settings install.strip=false
	LD_PRELOAD="$$(c++ -print-file-name=libasan.so) $$(c++ -print-file-name=libstdc++.so)" ASAN_OPTIONS=detect_leaks=0 \
		PYTHONPATH="build/sanitized:$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')" \
		$(BIN)/python -S -m pytest --quiet --capture=sys tests/core tests/many tests/model/test_fixed_effects.py \
		tests/model/test_effects_as_dummies.py tests/covariance tests/frame/test_long_lists.py \
		tests/columns/test_labels.py tests/sources/test_delimited.py tests/sources/test_vocabulary.py \
		tests/acceptance/test_traps.py

fuzz: $(VENV)/.has-test  ## Formulas, conditions and saved models, for FUZZ_SECONDS each
	PYTHONPATH=tests $(BIN)/python tests/fuzz.py $(FUZZ_SECONDS)

bench: $(VENV)/.has-bench  ## Each workload beside its peers
	$(BIN)/python -m compileall -q src/betahat
	$(BIN)/python -m benchmarks $(WORKLOADS)

packages:  ## A wheel, an sdist and a git install each run the demo outside the checkout
	PYTHON=$(PYTHON) bash tests/packages.sh

oldest:  ## The tests, on the oldest versions that pyproject.toml allows
	$(PYTHON) -m venv $(VENV)-oldest
	$(PYTHON) tests/oldest.py > $(VENV)-oldest/constraints.txt
	$(VENV)-oldest/bin/python -m pip install --quiet --constraint $(VENV)-oldest/constraints.txt ".[test]"
	$(VENV)-oldest/bin/python -m pytest --quiet --numprocesses auto --maxprocesses 4 --dist loadfile

reference: $(VENV)/.has-test  ## Write docs/reference.md from the docstrings
	$(BIN)/python docs/make_reference.py

clean:
	rm -rf $(VENV) $(VENV)-oldest build dist
