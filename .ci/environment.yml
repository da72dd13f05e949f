# The lint tools, and the compiler for the sanitizers. `make` installs them into .conda-ci/.
name: xdna-gemm-ci
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clangxx 22.*
  - clang-tools 22.*
  - compiler-rt 22.*
  - llvm-openmp 22.*
  - ruff 0.16.*
