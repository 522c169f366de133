PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
TORCH := torch==2.13.0
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu

.PHONY: demo demo-kiosk test lint lab gpu schemas

demo: $(VENV)/.device
	$(BIN)/lowtide demo $(ARGS)

demo-kiosk: $(VENV)/.device
	scripts/apt-install libportaudio2
	$(BIN)/pip install --quiet --editable '.[kiosk]'
	$(BIN)/lowtide demo --kiosk $(ARGS)

# Three at once, since most of them wait on sound in real time.
test: lab
	scripts/apt-install mosquitto pulseaudio pulseaudio-utils libportaudio2 libasound2-plugins \
		chromium postgresql openssl systemd
	$(BIN)/lowtide prepare
	$(BIN)/pytest --numprocesses 3 --dist loadfile $(ARGS)

lint: lab
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

lab: $(VENV)/.lab

# Beside onnxruntime-gpu, the CPU build that faster-whisper asks for would win. 1.26 is the last release
# for CUDA 12, which CTranslate2 needs. `prepare` then runs each model once, since faults show only then.
gpu: $(VENV)/.device
	$(BIN)/pip uninstall --quiet --yes onnxruntime onnxruntime-gpu
	$(BIN)/pip install --quiet 'onnxruntime-gpu[cuda,cudnn]==1.26.*' nvidia-cublas-cu12
	$(BIN)/lowtide prepare --device cuda

schemas: $(VENV)/.device
	$(BIN)/python scripts/write_schemas.py

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Lowtide needs Python 3.11 or newer: make PYTHON=python3.11")'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || scripts/apt-install python3-venv
	$(PYTHON) -m venv $(VENV)

$(VENV)/.device: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

# PyPI's torch for x86 brings several GB of CUDA, so the CPU build is tried first: from pip's own sources,
# then from PyTorch's.
$(VENV)/.lab: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-deps '$(TORCH)+cpu' 2>/dev/null \
		|| $(BIN)/pip install --quiet --no-deps --index-url $(TORCH_INDEX) '$(TORCH)' || true
	$(BIN)/pip install --quiet '$(TORCH)' --editable '.[lab,kiosk,backend,metrics,dev]'
	touch $@ $(VENV)/.device
