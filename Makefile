PYTHON ?= python3
BIN := .venv/bin
OLD := .venv-modal/bin
INSTALL := -m pip install --quiet --no-compile --constraint constraints.txt
# Each test worker has a core to itself.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses 2 --dist loadfile
# On their own, since the stand-in for a GPU stays registered in its process.
DEVICE_TESTS := $(PYTEST) tests/devices
CORE := bench campaign commands/test_sources.py contract datasets learners measures models selection strategies test_plots.py
LOWER_BOUNDS := import tomllib; project = tomllib.load(open('pyproject.toml', 'rb'))['project']; \
	extras = project['optional-dependencies']; \
	bounds = project['dependencies'] + extras['bench'] + extras['cli']; \
	print(*(bound.replace('>=', '==') for bound in bounds), sep='\n')

.PHONY: demo test test-slow test-gpu test-studio lint docs speed test-modal clean

demo: .venv/.demo
	$(BIN)/querykit demo

test: .venv/.dev
	$(PYTEST) -m "not slow and not studio"

# Pretrained models, studies on real data, scripts, installs, and processes that are killed.
test-slow: .venv/.dev
	$(PYTEST) -m slow
	$(DEVICE_TESTS)

# Without a GPU, the tests run on a stand-in and nothing is timed.
test-gpu: .venv/.dev
	$(DEVICE_TESTS)
	$(BIN)/pytest --quiet -m cuda tests/embeddings
	$(BIN)/python benchmarks/gpu.py

test-studio: .venv/.dev .venv-studio/.installed
	LABEL_STUDIO=$(CURDIR)/.venv-studio/bin/label-studio $(BIN)/pytest --quiet tests/commands/test_label_studio.py

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.dev
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs build/docs

speed: .venv/.dev
	$(BIN)/python benchmarks/speed.py

# The core tests at the lower bounds of pyproject.toml, which also suit modAL: its own teach needs
# scikit-learn 1.7. This environment has no torch, and holds the built package, not the checkout.
# Those releases have wheels for Python 3.11 and 3.12, but for psutil, which needs a C compiler.
test-modal:
	$(PYTHON) -m venv --clear .venv-modal
	$(OLD)/python -c "$(LOWER_BOUNDS)" > .venv-modal/oldest.txt
	@# pyparsing 3.3 deprecates calls that the oldest matplotlib makes.
	$(OLD)/python $(INSTALL) --constraint .venv-modal/oldest.txt ".[bench,cli]" "pyparsing<3.3" \
		hypothesis imbalanced-learn krippendorff pytest pytest-xdist
	$(OLD)/python $(INSTALL) --no-deps modAL-python==0.4.2.1
	$(subst $(BIN),$(OLD),$(PYTEST)) -m "not slow" $(addprefix tests/,$(CORE))
	$(OLD)/python $(INSTALL) --no-deps modAL-python==0.4.1
	$(subst $(BIN),$(OLD),$(PYTEST)) tests/strategies/test_sklearn.py tests/strategies/test_modal.py tests/learners/test_active.py tests/learners/*modal*.py

clean:
	rm -rf .venv .venv-modal .venv-studio build *.egg-info querykit-demo.png

# The server pins versions of its own.
.venv-studio/.installed:
	$(PYTHON) -m venv .venv-studio
	.venv-studio/bin/python -m pip install --quiet --no-compile "label-studio~=1.23.2"
	touch $@

.venv/.demo: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python $(INSTALL) --editable ".[bench]"
	touch $@

.venv/.dev: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python $(INSTALL) --editable ".[torch,bench,dask,embed,dev]"
	@# With its dependencies, this release would force skorch 0.9.0.
	$(BIN)/python $(INSTALL) --no-deps modAL-python==0.4.2.1
	touch $@ .venv/.demo
