# The front door: each target does all of its own set-up. Plain CMake works too; see docs/installing.md.

# For `make finetune`. MODEL is a name on the Hugging Face hub, or a folder.
MODEL = openai-community/gpt2
DATA =
OUT =
STEPS =
PROMPT =
# These reach the shell through the environment, unexpanded, so that quotes and dollars stay text.
override export MODEL := $(value MODEL)
override export DATA := $(value DATA)
override export OUT := $(value OUT)
override export PROMPT := $(value PROMPT)

# For `make bundle`. With DEVICE it builds GPT-2 on the fast design for FORMAT, and installs the pinned compilers.
# With MANIFEST it runs in the caller's environment, and not in .conda/.
ifeq ($(origin DEVICE),command line)
FORMAT = bf16
MANIFEST := $(wildcard manifests/gpt2-$(DEVICE)-$(FORMAT:bf16=fast).json)
COMPILER_PYTHON ?= .conda-compiler/bin/python
endif
COMPILER_PYTHON ?= python3
# The Python that makes .conda-compiler/. WHEELS is a compiler's wheel, or a folder of them, in place of a download.
VENV_PYTHON ?= python3
override export WHEELS := $(value WHEELS)
override export MANIFEST := $(value MANIFEST)
override export BUNDLE := $(value BUNDLE)
override export CHECKOUT := $(value CHECKOUT)
override export KERNEL := $(value KERNEL)
CALLERS_PATH := $(value PATH)

# For `make install`, which goes to PREFIX.
CALLERS_CC := $(CC)
CALLERS_CXX := $(CXX)
CALLERS_PREFIX_PATH := $(CMAKE_PREFIX_PATH)

# For `make fuzz`: the CPU time for each of FUZZ_TARGETS, which are all of them unless named.
FUZZ_SECONDS = 300

PRESET ?= release
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
CONDA_DIR := $(CURDIR)/.conda
BUILD_DIR := $(if $(filter release,$(PRESET)),build,build-$(PRESET))

ifneq ($(CONDA),)
TOOLCHAIN := .conda-ready
export PATH := $(CONDA_DIR)/bin:$(PATH)
export CMAKE_PREFIX_PATH := $(CONDA_DIR)
export CMAKE_GENERATOR := Ninja
export CC := $(CONDA_DIR)/bin/cc
export CXX := $(CONDA_DIR)/bin/c++
# Clang instruments code in half of GCC's time, and ThreadSanitizer can follow only its OpenMP.
ifneq ($(filter sanitize threads,$(PRESET)),)
TOOLCHAIN += .conda-ci-ready
export CC := $(CURDIR)/.conda-ci/bin/clang
export CXX := $(CURDIR)/.conda-ci/bin/clang++
# Its linker searches only its own environment for the libraries that ours needs.
export LDFLAGS += -Wl,-rpath-link,$(CONDA_DIR)/lib
endif
endif
ifeq ($(PRESET),neon)
TOOLCHAIN += .conda-neon-ready
endif
HELPER_PACKAGES := $(if $(CONDA),.conda-ready,.conda-venv-ready)
HELPER_FLAGS := -DXDNA_GEMM_HELPER_PYTHON="$(CONDA_DIR)/bin/python3"
export CMAKE_BUILD_PARALLEL_LEVEL ?= $(shell nproc)

# For the comparisons with peers. Name your own client, interpreter or copy of a model, and make installs none.
HF ?= .conda/bin/hf
PEERS_PYTHON ?= .conda-peers/bin/python
XDNA_GEMM_GPT2 ?= models/openai-community/gpt2
XDNA_GEMM_SMOLLM ?= models/HuggingFaceTB/SmolLM2-135M-Instruct
MODEL_FILES := config.json generation_config.json model.safetensors model.safetensors.index.json \
  model-*.safetensors tokenizer.json tokenizer_config.json vocab.json merges.txt added_tokens.json \
  special_tokens_map.json chat_template.jinja

PEERS := $(if $(filter .conda-peers/%,$(PEERS_PYTHON)),.conda-peers-ready) \
         $(addsuffix /.fetched,$(filter models/%,$(XDNA_GEMM_GPT2) $(XDNA_GEMM_SMOLLM)))

.PHONY: run finetune bundle test test-xrt test-threads test-neon test-peers test-compiler fuzz python-module
.PHONY: build configure install bench bench-cpu bench-pytorch bench-inference bench-doors bench-busy clean

run: build
	$(BUILD_DIR)/bin/xdna-gemm validate

# GPT-2 is tuned whole, and any other model with LoRA. An option in FINETUNE_FLAGS replaces its default.
default = $(if $(filter $(foreach name,$(1),$(name) $(name)=%),$(FINETUNE_FLAGS)),,$(firstword $(1)) $(2))
IS_GPT2 = $(findstring gpt2,$(value MODEL))
GPT2_DEFAULTS = $(call default,--steps --epochs,$(or $(STEPS),20))
LORA_DEFAULTS = $(if $(STEPS),--steps $(STEPS),$(call default,--epochs --steps,3)) $(call default,--lora-rank --adapter,8) \
  $(call default,--decay,cosine)

finetune: build $(HELPER_PACKAGES)
	$(BUILD_DIR)/bin/xdna-finetune train --model "$$MODEL" $${OUT:+--out "$$OUT"} --prompt "$$PROMPT" \
	  --data "$${DATA:-examples/$(if $(IS_GPT2),gpt2/lighthouse.txt,chat/keeper.jsonl)}" \
	  $(if $(IS_GPT2),$(GPT2_DEFAULTS),$(LORA_DEFAULTS)) $(call default,--sample-tokens,60) $(FINETUNE_FLAGS)

COMPILER := $(if $(filter .conda-compiler/%,$(COMPILER_PYTHON)),.conda-compiler-ready)
RUN_WITH_COMPILER = PYTHONPATH="$$PWD/python$${PYTHONPATH:+:$$PYTHONPATH}" "$(COMPILER_PYTHON)"
INSTALL_COMPILERS = $(RUN_WITH_COMPILER) -m xdna_gemm_iron --install $${WHEELS:+"--wheel=$$WHEELS"}

bundle: export PATH := $(CALLERS_PATH)
bundle: $(COMPILER)
	$(if $(filter-out $(origin DEVICE),$(filter command line,$(origin FORMAT))),$(error FORMAT goes with DEVICE; a MANIFEST names its own))
	$(if $(MANIFEST),,$(error for GPT-2, run make bundle DEVICE=npu1, DEVICE=npu2 or DEVICE=npu2 FORMAT=bfp16; or else give MANIFEST=FILE))
	@$(if $(WHEELS),$(INSTALL_COMPILERS))
	@$(RUN_WITH_COMPILER) -m xdna_gemm_iron $(BUNDLE_FLAGS) \
	  $${BUNDLE:+"--out=$$BUNDLE"} $${CHECKOUT:+"--checkout=$$CHECKOUT"} $${KERNEL:+"--kernel=$$KERNEL"} -- "$$MANIFEST"

test: build $(HELPER_PACKAGES)
	env cmake --build $(BUILD_DIR) --target tests
	env ctest --preset $(PRESET) --parallel $(CMAKE_BUILD_PARALLEL_LEVEL)

test-xrt: .xrt/root
	$(MAKE) build
	env cmake --build $(BUILD_DIR) --target xrt_tests
	env ctest --preset $(PRESET) --parallel $(CMAKE_BUILD_PARALLEL_LEVEL) --tests-regex '^xrt:'

test-threads:
	$(MAKE) configure PRESET=threads
	env cmake --build build-threads --target threads_tests
	env ctest --preset threads --parallel $(CMAKE_BUILD_PARALLEL_LEVEL)

test-neon:
	$(MAKE) configure PRESET=neon
	env cmake --build build-neon --target kernel_tests
	env ctest --preset neon --parallel $(CMAKE_BUILD_PARALLEL_LEVEL)
	env ctest --preset neon-without-bf16 --parallel $(CMAKE_BUILD_PARALLEL_LEVEL)

# Threads that spin take many times as long if the sanitizers are running beside them.
test-peers: python-module $(HELPER_PACKAGES)
	env cmake --build $(BUILD_DIR) --target model-pass
	PYTHONPATH="$(CURDIR)/$(BUILD_DIR)/python" XDNA_GEMM_BUILD_DIR=$(BUILD_DIR) XDNA_GEMM_GPT2="$(XDNA_GEMM_GPT2)" \
	  XDNA_GEMM_SMOLLM="$(XDNA_GEMM_SMOLLM)" OMP_WAIT_POLICY=passive \
	  "$(PEERS_PYTHON)" -m pytest -q -rfEs tests/peers tests/python tests/iron $(PYTEST_FLAGS)

test-compiler: build $(COMPILER)
	$(if $(COMPILER),"$(COMPILER_PYTHON)" -m pip install --quiet pytest)
	env cmake --build $(BUILD_DIR) --target check-stream
	PATH="$(CALLERS_PATH)" XDNA_GEMM_BUILD_DIR=$(BUILD_DIR) $(RUN_WITH_COMPILER) -m pytest -q -rfEs tests/compiler $(PYTEST_FLAGS)

fuzz:
	tests/fuzz/run $(FUZZ_SECONDS) $(FUZZ_TARGETS)

# Leaves the package in $(BUILD_DIR)/python, made from the library's objects as they are.
python-module: build $(PEERS)
	env cmake -B $(BUILD_DIR) -DXDNA_GEMM_BUILD_PYTHON=ON \
	  -DPython_EXECUTABLE="$$("$(PEERS_PYTHON)" -c 'import sys; print(sys.executable)')"
	env cmake --build $(BUILD_DIR) --target xdna_gemm_python

# `env` makes the look-up use the PATH exported above, which GNU Make 4.3 ignores for a bare command.
build: $(BUILD_DIR)/.configured
	env cmake --build $(BUILD_DIR)

configure: $(BUILD_DIR)/.configured

# An install has a build of its own, by the caller's compiler: what conda's compiles needs the C++ runtime in .conda/,
# and a process can hold only one. It borrows just CMake, Ninja and Jinja2 from there.
INSTALL_CMAKE = $(if $(CONDA),"$(CONDA_DIR)/bin/cmake",cmake)
INSTALL_FLAGS = $(if $(CONDA),-DCMAKE_MAKE_PROGRAM="$(CONDA_DIR)/bin/ninja" \
  -DCMAKE_IGNORE_PREFIX_PATH="$(realpath $(CONDA_DIR))",-DXDNA_GEMM_CONDA=OFF)

install: export PATH := $(CALLERS_PATH)
install: export CC := $(CALLERS_CC)
install: export CXX := $(CALLERS_CXX)
install: export CMAKE_PREFIX_PATH := $(CALLERS_PREFIX_PATH)
install: $(if $(CONDA),.conda-ready)
	@command -v $(CXX) >/dev/null || { echo "make install needs $(CXX): install GCC 12 or later, or set CXX" >&2; exit 2; }
	$(INSTALL_CMAKE) -B build-install -DXDNA_GEMM_BUILD_TESTS=OFF $(INSTALL_FLAGS) $(HELPER_FLAGS) $(CMAKE_FLAGS)
	$(INSTALL_CMAKE) --build build-install
	$(INSTALL_CMAKE) --install build-install $${PREFIX:+--prefix "$$PREFIX"}

RUN_BENCH_SCRIPT = PYTHONPATH="$(CURDIR)/$(BUILD_DIR)/python" "$(PEERS_PYTHON)" bench/$(1).py \
  --build $(BUILD_DIR) --model "$(XDNA_GEMM_GPT2)"

WITH_MKL = XDNA_GEMM_BENCH_MKL="$${XDNA_GEMM_BENCH_MKL:-$$PWD/.conda-peers/lib/libmkl_rt.so}"

# With BENCH_FLAGS, only the C++ benchmarks run, and they need no PyTorch.
bench: $(if $(BENCH_FLAGS),build,python-module)
	env cmake --build $(BUILD_DIR) --target benchmarks
	$(WITH_MKL) $(if $(BENCH_FLAGS),$(BUILD_DIR)/bin/xdna-gemm-bench $(BENCH_FLAGS),$(call RUN_BENCH_SCRIPT,goals) --lora-model "$(XDNA_GEMM_SMOLLM)")

bench-cpu: python-module
	env cmake --build $(BUILD_DIR) --target benchmarks
	$(WITH_MKL) $(call RUN_BENCH_SCRIPT,goals)

bench-pytorch: python-module
	$(call RUN_BENCH_SCRIPT,training_step) $(BENCH_FLAGS)

bench-inference: python-module
	$(call RUN_BENCH_SCRIPT,inference) $(BENCH_FLAGS)

bench-doors: python-module
	PYTHONPATH="$(CURDIR)/$(BUILD_DIR)/python" "$(PEERS_PYTHON)" bench/doors.py --build $(BUILD_DIR)

bench-busy: build
	python3 bench/busy_laptop.py --build $(BUILD_DIR) --model "$(XDNA_GEMM_SMOLLM)" $(BENCH_FLAGS)

clean:
	rm -rf build build-*

$(BUILD_DIR)/.configured: CMakePresets.json $(TOOLCHAIN)
	env cmake --preset $(PRESET) --fresh $(if $(CONDA),,-DXDNA_GEMM_CONDA=OFF) $(HELPER_FLAGS) $(CMAKE_FLAGS)
	touch $@

.xrt/root: .ci/unpack-xrt .ci/download-debian
	.ci/unpack-xrt .xrt

# Makes the environment that the stamp $@ stands for, from the file $<. The argument names any other way.
define create_environment
$(if $(CONDA),,$(error put micromamba, mamba or conda on PATH$(1)))
rm -rf $(@:-ready=)
"$(CONDA)" env create --yes --quiet --prefix "$(CURDIR)/$(@:-ready=)" --file $<
endef

.conda-ready: environment.yml
	$(call create_environment)
	touch $@

.conda-ci-ready: .ci/environment.yml
	$(call create_environment)
	touch $@

.conda-peers-ready: tests/peers/environment.yml
	$(call create_environment,; or set PEERS_PYTHON to a Python with the packages in $<)
	touch $@

.conda-neon-ready: tests/neon/environment.yml tests/neon/unpack-libraries
	$(call create_environment)
	tests/neon/unpack-libraries .conda-neon/debian
	touch $@

.conda-compiler-ready: export PATH := $(CALLERS_PATH)
.conda-compiler-ready: python/xdna_gemm_iron/requirements/builtin.txt
	rm -f $@
	"$(VENV_PYTHON)" -m venv --clear .conda-compiler
	@$(INSTALL_COMPILERS)
	touch $@

# Without conda, .conda/ is a virtual environment with the Python packages alone, made when they are first needed.
.conda-venv-ready: environment.yml
	"$(VENV_PYTHON)" -m venv .conda
	.conda/bin/pip install --quiet 'jinja2>=3.1.6' pyarrow 'huggingface_hub>=1' 'gguf>=0.17'
	touch $@

models/%/.fetched: | $(if $(filter .conda/%,$(HF)),$(HELPER_PACKAGES))
	"$(HF)" download $* --local-dir $(@D) $(MODEL_FILES:%=--include '%')
	touch $@
