# The toolchain and libraries that `make` installs into .conda/ when micromamba, mamba or conda is on PATH.
name: xdna-gemm
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cxx-compiler
  - cmake >=3.25
  - ninja
  - libhwy >=1.2
  - nlohmann_json >=3.11
  - cli11 >=2.3
  - doctest >=2.4
  - fmt >=9
  - mbedtls 3.6.*
  - xxhash >=0.8
  - pcre2 >=10.40
  - libutf8proc >=2.8
  # For xdna-finetune's helper, and for fetching models.
  - python >=3.10
  - jinja2 >=3.1.6
  - pyarrow-core
  - libparquet
  - huggingface_hub >=1
  - gguf >=0.17
  # For bench/ alone.
  - benchmark >=1.7
  - onednn >=3.3 *omp*
  - openblas * *pthreads*  # its OpenMP build would swap the library's OpenMP runtime too
