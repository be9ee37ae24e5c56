# Each target sets up what it needs in .venv; only python3, pip and make are assumed.
PYTHON ?= python3
BIN := .venv/bin
WITH_WORKERS := tests/test_dask.py tests/shift/test_on_dask.py

.PHONY: demo test test-workers test-threads lint docs package-check lowest clean

demo: .venv/runtime.installed
	$(BIN)/rareratio demo --out demo

# One thread for each test process, as the processes already fill the cores.
test: .venv/test.installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --dist loadfile $(WITH_WORKERS:%=--ignore %)

# The tests that start Dask's worker processes, which fill the cores by themselves.
test-workers: .venv/test.installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -q $(WITH_WORKERS)

# The tests of code that shares work among threads, in one process with two of them.
test-threads: .venv/test.installed
	OMP_NUM_THREADS=2 $(BIN)/pytest -q tests/base tests/numerics tests/ratio/test_automatic.py tests/regression/test_cross_validated.py

lint: .venv/lint.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/docs.installed
	$(BIN)/mkdocs build --strict --quiet

package-check:
	PYTHON=$(PYTHON) bash .ci/check-package

lowest: | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-lowest
	$(BIN)/uv pip install --quiet --python .venv-lowest --resolution lowest-direct -e '.[dask,geo,stats,test]'
	OMP_NUM_THREADS=1 .venv-lowest/bin/pytest -q -n auto --dist loadfile

clean:
	rm -rf .venv .venv-lowest demo dist site

$(BIN)/python:
	$(PYTHON) -m venv .venv

EXTRAS_test := [dask,geo,stats,test]
EXTRAS_lint := [dask,geo,stats,test,lint]
EXTRAS_docs := [docs]
EXTRAS_bench := [dask,geo,stats,test,bench]

.venv/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.$(EXTRAS_$*)'
	touch $@
