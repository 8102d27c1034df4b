PYTHON ?= python3
OLDEST_PYTHON ?= 3.11
NEWEST_PYTHON ?= 3.14
BIN := .venv/bin

.PHONY: demo test test-oldest test-newest

demo: .venv/installed
	$(BIN)/facefit detect tests/data/astronaut.jpg -o out/astronaut.json --draw out --overwrite
	@echo "The annotated picture is out/astronaut.jpg and its landmarks are in out/astronaut.json."

test: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses 2 --dist loadfile

# The second install adds the tools of the tests, and keeps the versions that the first chose.
test-oldest: $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --seed --python $(OLDEST_PYTHON) .venv-oldest
	$(BIN)/uv pip install --python .venv-oldest --resolution lowest-direct --editable ".[video,train,cluster,sleap]"
	$(BIN)/uv pip install --python .venv-oldest --editable ".[dev]"
	.venv-oldest/bin/pytest $(TESTS)

test-newest: $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --seed --python $(NEWEST_PYTHON) .venv-newest
	$(BIN)/uv pip install --python .venv-newest --editable ".[dev]"
	.venv-newest/bin/pytest $(TESTS)

$(BIN)/uv: | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check uv

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[dev]"
	touch $@ .venv/installed
