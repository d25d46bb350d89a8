ifeq ($(OS),Windows_NT)
PYTHON ?= python
SCRIPTS := Scripts
else
PYTHON ?= python3
SCRIPTS := bin
endif
VENV ?= .venv
BIN := $(VENV)/$(SCRIPTS)

.PHONY: demo test end-to-end lint vignettes docs bench frontier simulate wheel oldest clean

$(VENV)/pyvenv.cfg:
	$(PYTHON) -c 'import sys; sys.exit(None if sys.version_info >= (3, 11) else "fairstats needs Python 3.11 or later. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

# A stamp for each set of extras, so that a target installs only what it needs, and only once.
$(VENV)/has-%: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@

demo: $(VENV)/has-plot
	$(BIN)/python vignettes/demo.py build/demo-report.html

# One BLAS thread for each test process: on matrices this small, more only wait for each other.
test: $(VENV)/has-all $(VENV)/has-dev
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist loadfile

end-to-end: $(VENV)/has-all $(VENV)/has-dev
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --maxprocesses 4 -m end_to_end

lint: $(VENV)/has-all $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

VIGNETTES := $(patsubst vignettes/%.py,docs/pages/vignettes/%.html,$(filter-out vignettes/demo.py,$(wildcard vignettes/*.py)))

vignettes: $(VIGNETTES)

docs/pages/vignettes/%.html: vignettes/%.py $(shell find fairstats -name '*.py') | $(VENV)/has-all $(VENV)/has-docs
	mkdir -p build/vignettes
	$(BIN)/jupytext --quiet --to ipynb --output build/vignettes/$*.ipynb $<
	TQDM_DISABLE=1 PYTHONWARNINGS=ignore:IProgress $(BIN)/jupyter-nbconvert --log-level ERROR --execute --to html --no-prompt --output-dir docs/pages/vignettes build/vignettes/$*.ipynb

docs: vignettes $(VENV)/has-docs
	$(BIN)/mkdocs build --quiet --strict --config-file docs/mkdocs.yml

bench: $(VENV)/has-all $(VENV)/has-dev $(VENV)/has-bench
	$(BIN)/python tests/benchmarks/speed.py $(ONLY)

frontier: $(VENV)/has-all $(VENV)/has-dev $(VENV)/has-bench
	$(BIN)/python tests/benchmarks/bounds.py $(ONLY)

simulate: $(VENV)/has-all $(VENV)/has-dev
	$(if $(ONLY),,OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --maxprocesses 4 -m simulation)
	OPENBLAS_NUM_THREADS=1 $(BIN)/python tests/benchmarks/simulations.py $(ONLY)

wheel: $(VENV)/has-dev
	bash .ci/check-install $(BIN)/python $(FROM)

oldest:
	$(PYTHON) -m venv .venv-oldest
	.venv-oldest/$(SCRIPTS)/python -m pip install --quiet --editable ".[all,dev]" $$($(PYTHON) .ci/oldest.py)
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 .venv-oldest/$(SCRIPTS)/python -m pytest -q -n 2 --dist loadfile -m 'not simulation'

clean:
	rm -rf build dist site docs/pages/vignettes
