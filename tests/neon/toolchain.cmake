# Builds for 64-bit Arm with what `make test-neon` puts in .conda-neon/, and runs the programs under QEMU.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_LIBRARY_ARCHITECTURE aarch64-linux-gnu)

cmake_path(SET neon_tools NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../.conda-neon)
set(CMAKE_C_COMPILER ${neon_tools}/bin/aarch64-conda-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER ${neon_tools}/bin/aarch64-conda-linux-gnu-g++)

set(CMAKE_FIND_ROOT_PATH ${neon_tools}/debian)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)

# Debian's libraries need a newer C library than the compiler's sysroot holds, so programs run on Debian's.
set(CMAKE_EXE_LINKER_FLAGS_INIT -Wl,--allow-shlib-undefined)
file(GLOB neon_runtime ${neon_tools}/lib/gcc/aarch64-conda-linux-gnu/*)
set(CMAKE_CROSSCOMPILING_EMULATOR ${neon_tools}/bin/qemu-execve-aarch64 -L ${neon_tools}/debian/usr
  -E LD_LIBRARY_PATH=${neon_runtime}:${neon_tools}/debian/usr/lib/aarch64-linux-gnu)
