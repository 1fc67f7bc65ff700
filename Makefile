PYTHON ?= python3
ENGINE := .venv/bin/python
INSTALL := $(ENGINE) -m pip install --quiet --disable-pip-version-check

.PHONY: demo env test test-engine test-qgis test-system-qgis gpu lint bench package

demo: env
	$(ENGINE) -m engine.demo $(if $(value RASTER),-- "$$DEMO_RASTER")
demo: export DEMO_RASTER := $(value RASTER)

env: .venv/.engine

.venv/.engine: pyproject.toml
	test -x $(ENGINE) || $(PYTHON) -m venv .venv
	$(INSTALL) torch==2.13.0
	$(INSTALL) --editable .
	$(ENGINE) -m engine.download || true
	$(ENGINE) -m engine.check
	touch $@

.venv/.dev: .venv/.engine
	$(INSTALL) --editable '.[dev]'
	touch $@

.qgis/.ready: scripts/install_qgis.py | .venv/.dev
	$(ENGINE) scripts/install_qgis.py .qgis
	.qgis/bin/python -m pip install --quiet --disable-pip-version-check 'pytest-qgis>=5,<6'
	touch $@

test: test-engine test-qgis

# The tests are small, so a process for each core does more than threads would.
test-engine: .venv/.dev
	OMP_NUM_THREADS=1 $(ENGINE) -m pytest tests/engine --numprocesses auto --maxprocesses 4 --dist worksteal

test-qgis: .qgis/.ready
	scripts/in-qgis python -m pytest tests/qgis

# The system's own QGIS, such as Debian's 3.22, with its python3-qgis and python3-venv.
test-system-qgis: .venv/.dev
	/usr/bin/python3 -m venv --system-site-packages build/system-qgis
	build/system-qgis/bin/python -m pip install --quiet --disable-pip-version-check 'pytest-qgis<3'
	QT_QPA_PLATFORM=offscreen LANDGRAPH_PYTHON=$(CURDIR)/$(ENGINE) build/system-qgis/bin/python -m pytest tests/qgis

# On a machine with a CUDA GPU.
gpu: .venv/.dev
	$(ENGINE) -m pytest tests/engine -k cuda
	$(ENGINE) -m benchmarks gpu training

lint: .venv/.dev
	$(ENGINE) -m ruff check
	$(ENGINE) -m ruff format --check
	$(ENGINE) -m mypy
	.venv/bin/lint-imports --no-cache --no-logo
	$(ENGINE) -m bandit --quiet --recursive engine api plugin

bench: .qgis/.ready
	$(ENGINE) -m benchmarks $(ONLY)

package: .venv/.dev
	$(ENGINE) scripts/package.py dist
	rm -rf build
	$(ENGINE) -m pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir dist .
