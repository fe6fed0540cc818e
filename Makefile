# Needs Go 1.26, one of micromamba, mamba or conda, and for fast images a C compiler.
# Everything else is installed under build/.
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
ENV := $(CURDIR)/build/env
PEERS := $(CURDIR)/build/peers
TOOLS := $(CURDIR)/build/tools
export PATH := $(ENV)/bin:$(TOOLS)/bin:$(PATH)
# The linter's cache holds paths, so two checkouts that share one report each other's files.
export GOLANGCI_LINT_CACHE := $(CURDIR)/build/lint-cache
# uv installs no bytecode. With this set, each process would compile pandas and the like anew.
unexport PYTHONDONTWRITEBYTECODE
# Every Go command gets the engine's settings, and the linters those of the tests, so the packages compile twice in all.
WITH_TURBO := scripts/build-engine --run
WITH_RACE := GOFLAGS="$$(go env GOFLAGS) -race -gcflags=all=-dwarf=false" $(WITH_TURBO)
WITHOUT_TURBO := -tags netgo,osusergo
IMAGES := ./internal/transform/decode/image
UBSAN := -fsanitize=undefined

.PHONY: demo test test-needs test-python test-go lint engine binary dist cross bench mixing
.PHONY: test-frameworks test-mxnet test-clients test-lakehouse test-media test-peers test-release
.PHONY: bench-lakehouse bench-media bench-language
.DELETE_ON_ERROR:

demo: engine
	scripts/offline python examples/demo.py

test: test-go test-python

test-needs: engine $(TOOLS)/ready build/tokenizers/ready

# By default, files of a few slow tests would come last, and leave a core idle.
test-python: test-needs
	$(WITH_TURBO) scripts/offline python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder --durations 20 --ignore tests/optional
	$(WITH_TURBO) go build $(WITHOUT_TURBO) -o build/portable/headrace ./cmd/headrace
	scripts/offline env HEADRACE_ENGINE="$(CURDIR)/build/portable/headrace" python -m pytest tests/test_image_pixels.py

# Under -race, each package would sleep for a second as it exits. Vet is part of lint.
# The order is only arithmetic, and the Hub's quotas only a count. Both take many times as long under -race.
test-go: test-needs
	GORACE=atexit_sleep_ms=0 $(WITH_RACE) scripts/offline go test -vet=off -skip WithinTheQuotas $$(go list ./... | grep -v /order$$)
	$(WITH_TURBO) scripts/offline go test -vet=off ./internal/order
	$(WITH_TURBO) scripts/offline go test -vet=off -run WithinTheQuotas ./internal/store/hf
	$(WITH_TURBO) scripts/offline go test -vet=off $(WITHOUT_TURBO) $(IMAGES)
	$(WITH_TURBO) scripts/offline env CGO_CFLAGS='-O2 -g $(UBSAN) -fno-sanitize-recover=all' go test -vet=off -asan -ldflags=-extldflags=$(UBSAN) $(IMAGES)

# Heavy packages, each group in an environment of its own. Run a group when you touch what it tests.
optional = scripts/offline env PATH="$(CURDIR)/build/$(1)/bin:$(PATH)" PYTHONPATH="$(CURDIR)/python" \
	python -m pytest $(patsubst %,tests/optional/test_%.py,$(2)) $(3)

test-frameworks: engine build/frameworks/ready
	$(call optional,frameworks,trainers ray ray_ranks docs_frameworks language_models docs_language)
	$(call optional,env,docs_torchrun)

test-mxnet: engine build/mxnet/ready
	$(call optional,mxnet,trainers_mxnet docs_peers,-k mxnet)

test-clients: engine build/flytekit/ready build/flyte/ready build/vendors/ready
	$(call optional,flytekit,flyte)
	$(call optional,flyte,flyte)
	$(call optional,vendors,vendor_clients)

test-lakehouse: engine
	$(call optional,env,lakehouse_versions)

test-media: engine build/media/ready
	$(call optional,media,media_peers)

test-peers: engine $(PEERS)/ready
	$(call optional,env,mount_datasets pack_datasets docs_peers)

# Installs from the package index, so only what it then runs is offline. The Pythons are the oldest and the newest.
test-release: dist build/python-3.10/ready build/python-3.14/ready
	$(ENV)/bin/python -m pytest tests/optional/test_release.py

# golangci-lint includes vet, but drops what that finds in assembly.
WITH_ASSEMBLY = $(sort $(dir $(shell find ./internal -name '*.s')))
lint: $(ENV)/ready
	$(ENV)/bin/ruff check
	$(ENV)/bin/ruff format --check
	$(ENV)/bin/mypy
	$(WITH_RACE) $(ENV)/bin/golangci-lint run
	$(WITH_RACE) $(ENV)/bin/golangci-lint run --build-tags netgo,osusergo $(IMAGES)
	$(if $(WITH_ASSEMBLY),$(WITH_RACE) go vet $(WITH_ASSEMBLY))

# Takes about 45 minutes, and wants the machine to itself. See bench/README.md.
bench: engine $(PEERS)/ready
	$(WITH_TURBO) scripts/offline $(PEERS)/bin/python -m bench $(ARGS)

# bench-TOPIC runs the Python package bench/TOPIC, such as bench-scale, bench-soak or bench-training.
bench-%: engine $(PEERS)/ready
	$(WITH_TURBO) scripts/offline env PATH="$(PEERS)/bin:$(PATH)" PYTHONPATH="$(CURDIR)/python" python -m bench.$* $(ARGS)

bench-lakehouse: engine build/lakehouse/ready
	$(WITH_TURBO) scripts/offline build/lakehouse/bin/python -m bench.lakehouse $(ARGS)

bench-language: engine build/language/ready build/tokenizers/ready
	scripts/offline env PYTHONPATH="$(CURDIR)/python" build/language/bin/python -m bench.language $(ARGS)

# torchdata would bring another PyTorch.
build/language/ready: $(PEERS)/ready
	$(PEERS)/bin/uv venv --quiet --clear --system-site-packages --python $(PEERS)/bin/python $(@D)
	$(PEERS)/bin/uv pip install --quiet --python $(@D)/bin/python zephon==0.2.0 gigatoken==0.10.0 transformers
	$(PEERS)/bin/uv pip install --quiet --python $(@D)/bin/python --no-deps torchdata
	touch $@

bench-media: engine build/media/ready
	$(WITH_TURBO) scripts/offline env PATH="$(CURDIR)/build/media/bin:$(PATH)" PYTHONPATH="$(CURDIR)/python" python -m bench.media $(ARGS)

mixing: engine
	scripts/offline env PYTHONPATH="$(CURDIR)/python" OPENBLAS_NUM_THREADS=1 python -m bench.mixing $(ARGS)

engine: binary $(ENV)/ready

binary:
	go mod download
	scripts/build-engine >/dev/null

# The wheel is built from the source distribution, which shows that nothing is missing there.
dist: $(ENV)/ready
	rm -rf dist
	$(ENV)/bin/uv build --quiet --python $(ENV)/bin/python
	scripts/cross

cross:
	scripts/cross

conda = $(or $(CONDA),$(error Install micromamba (https://mamba.readthedocs.io), mamba or conda first))

define create
	rm -rf $(@D)
	$(conda) env create --yes --quiet --prefix $(@D) --file $<
endef

# A file that conda writes. With --jobs, the engine compiles while conda waits for the network.
PROGRAMS := $(ENV)/conda-meta/history
$(PROGRAMS): environment.yml
	rm -rf $(ENV)
	$(conda) env create --yes --quiet --prefix $(ENV) --file $<

$(ENV)/ready: pyproject.toml $(PROGRAMS) | binary
	$(@D)/bin/uv pip install --quiet --python $(@D)/bin/python --editable . --group test
	touch $@

# After the engine, whose build of Go's standard library it shares.
$(TOOLS)/ready: scripts/install-stores | $(PROGRAMS) binary
	scripts/install-stores $(@D)
	touch $@

# Without the Hub, the tests that need these skip.
build/tokenizers/ready: scripts/fetch_tokenizers.py | $(ENV)/ready
	-$(ENV)/bin/python $< $(@D) && touch $@

$(PEERS)/ready: bench/environment.yml bench/overrides.txt pyproject.toml
	$(create)
	$(@D)/bin/uv pip install --quiet --python $(@D)/bin/python --group bench --overrides bench/overrides.txt
	touch $@

build/frameworks/ready: tests/optional/environment.yml
	$(create)
	touch $@

build/media/ready: bench/media/environment.yml
	$(create)
	touch $@

build/mxnet/ready: tests/optional/environment-mxnet.yml
	$(create)
	touch $@

# What the demo needs beside Headrace.
build/python-%/ready:
	rm -rf $(@D)
	$(conda) create --yes --quiet --override-channels -c conda-forge --prefix $(CURDIR)/$(@D) python=$* pytorch-cpu scikit-learn boto3
	touch $@

# These add a few packages to the everyday environment, and cannot share one.
packages-flytekit := flytekit>=1.16
packages-flyte := flyte>=2
packages-vendors := huggingface_hub kagglehub dvc
packages-lakehouse := daft ray[data] pyiceberg[sql-sqlite] deltalake
build/flytekit/ready build/flyte/ready build/vendors/ready build/lakehouse/ready: $(ENV)/ready
	$(ENV)/bin/uv venv --quiet --clear --system-site-packages --python $(ENV)/bin/python $(@D)
	$(ENV)/bin/uv pip install --quiet --python $(@D)/bin/python $(patsubst %,'%',$(packages-$(notdir $(@D))))
	touch $@
