# The cross compiler and the emulator, which `make test-neon` installs into .conda-neon/.
name: xdna-gemm-neon
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx_impl_linux-aarch64 15.*
  - qemu-execve-aarch64
