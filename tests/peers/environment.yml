# The programs that `make test-peers` compares ours with. It installs them into .conda-peers/.
name: xdna-gemm-peers
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python 3.12.*
  - pytorch-cpu >=2.6
  - transformers 5.*
  - peft
  - accelerate
  - nanobind >=2.4
  - ml_dtypes
  - numpy
  - pytest
  - jsonschema >=4
  - gguf >=0.17
  - llama.cpp * cpu*
  - pip
  - pip:
      - trl >=1.0  # conda-forge's is too old
