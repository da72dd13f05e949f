# When a target first asks for a library, it comes from the first of these that has it:
#   1. the system or the active environment
#   2. conda-forge, into the build tree, if micromamba, mamba or conda is on PATH
#   3. its own repository, at a pinned version

include(FetchContent)

find_program(XDNA_GEMM_CONDA NAMES micromamba mamba conda DOC "What gets missing libraries from conda-forge, or OFF")

# What conda-forge calls each CMake package.
set(xdna_gemm_conda_CLI11 cli11=2)
set(xdna_gemm_conda_doctest doctest=2)
set(xdna_gemm_conda_fmt fmt=12)
set(xdna_gemm_conda_hwy libhwy=1.4)  # its builds of 1.2 and 1.3 need the runtime of GCC 13
set(xdna_gemm_conda_MbedTLS mbedtls=3.6)
set(xdna_gemm_conda_nlohmann_json nlohmann_json=3.12)
set(xdna_gemm_conda_PCRE2 pcre2=10)
set(xdna_gemm_conda_utf8proc libutf8proc=2)
set(xdna_gemm_conda_xxHash xxhash=0.8)

# Each package gets a prefix of its own and none of its dependencies, so that it hides neither the system's
# other headers nor the compiler's C++ and OpenMP runtimes.
function(xdna_gemm_get_from_conda package prefix)
  string(TOUPPER ${package} name)
  if(NOT XDNA_GEMM_CONDA OR NOT xdna_gemm_conda_${package} OR FETCHCONTENT_SOURCE_DIR_${name}
     OR FETCHCONTENT_FULLY_DISCONNECTED OR CMAKE_CROSSCOMPILING)
    return()
  endif()
  message(STATUS "${package} is missing or too old: getting ${xdna_gemm_conda_${package}} from conda-forge")
  file(REMOVE_RECURSE ${prefix})
  execute_process(
    COMMAND ${XDNA_GEMM_CONDA} create --yes --quiet --no-deps --prefix ${prefix}
            --override-channels --channel conda-forge ${xdna_gemm_conda_${package}}
    RESULT_VARIABLE failed OUTPUT_VARIABLE log ERROR_VARIABLE log)
  if(failed)
    file(REMOVE_RECURSE ${prefix})
    message(WARNING "${XDNA_GEMM_CONDA} could not get ${package} (${failed}):\n${log}")
  endif()
endfunction()

# Builds a static library with the options after `tag` turned off, and with none of its install rules.
function(xdna_gemm_fetch package repository tag)
  message(STATUS "${package} is missing or too old: fetching ${tag}")
  # With these policies plain variables set its options, and a parent project's cache stays as it was.
  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
  set(CMAKE_POLICY_DEFAULT_CMP0126 NEW)
  set(CMAKE_POLICY_VERSION_MINIMUM 3.10)
  foreach(unwanted IN ITEMS BUILD_SHARED_LIBS BUILD_TESTING ${ARGN})
    set(${unwanted} OFF)
  endforeach()
  set(source GIT_REPOSITORY https://github.com/${repository}.git GIT_TAG ${tag} GIT_SHALLOW ON)
  if(CMAKE_VERSION VERSION_GREATER_EQUAL 3.28)
    FetchContent_Declare(${package} SYSTEM EXCLUDE_FROM_ALL ${source})
    FetchContent_MakeAvailable(${package})
    return()
  endif()
  string(TOLOWER ${package} name)
  FetchContent_Declare(${package} ${source})
  FetchContent_GetProperties(${package})
  if(NOT ${name}_POPULATED)
    FetchContent_Populate(${package})
    add_subdirectory(${${name}_SOURCE_DIR} ${${name}_BINARY_DIR} EXCLUDE_FROM_ALL SYSTEM)
  endif()
endfunction()

# A macro, so that the targets of a package that was found are visible to the caller.
macro(xdna_gemm_require package minimum_version repository tag)
  set(xdna_gemm_prefix ${PROJECT_BINARY_DIR}/conda/${package})
  find_package(${package} ${minimum_version} CONFIG QUIET PATHS ${xdna_gemm_prefix})
  if(NOT ${package}_FOUND)
    xdna_gemm_get_from_conda(${package} ${xdna_gemm_prefix})
    find_package(${package} ${minimum_version} CONFIG QUIET PATHS ${xdna_gemm_prefix} NO_DEFAULT_PATH)
  endif()
  if(NOT ${package}_FOUND)
    xdna_gemm_fetch(${package} ${repository} ${tag} ${ARGN})
  endif()
endmacro()

find_package(OpenMP REQUIRED COMPONENTS CXX)
xdna_gemm_require(hwy 1.2 google/highway 1.3.0
  HWY_ENABLE_TESTS HWY_ENABLE_EXAMPLES HWY_ENABLE_CONTRIB HWY_ENABLE_INSTALL)
# A parent project may well have its own copies of these two.
if(NOT TARGET nlohmann_json::nlohmann_json)
  xdna_gemm_require(nlohmann_json 3.11 nlohmann/json v3.12.0)
endif()
if(NOT TARGET fmt::fmt)
  xdna_gemm_require(fmt 9 fmtlib/fmt 11.2.0 FMT_INSTALL)
endif()
xdna_gemm_require(MbedTLS 3.6 Mbed-TLS/mbedtls v3.6.3
  ENABLE_PROGRAMS ENABLE_TESTING GEN_FILES INSTALL_MBEDTLS_HEADERS MBEDTLS_FATAL_WARNINGS)

# xxHash is used as one header, for any target, and has no CMake package.
foreach(attempt IN ITEMS installed conda)
  if(attempt STREQUAL "conda" AND NOT xxHash_INCLUDE_DIR)
    xdna_gemm_get_from_conda(xxHash ${PROJECT_BINARY_DIR}/conda/xxHash)
  endif()
  find_path(xxHash_INCLUDE_DIR xxh3.h PATHS ${PROJECT_BINARY_DIR}/conda/xxHash/include NO_CMAKE_FIND_ROOT_PATH)
endforeach()
if(NOT xxHash_INCLUDE_DIR)
  FetchContent_Declare(xxHash GIT_REPOSITORY https://github.com/Cyan4973/xxHash.git GIT_TAG v0.8.3 GIT_SHALLOW ON)
  FetchContent_MakeAvailable(xxHash)
  set(xxHash_INCLUDE_DIR ${xxhash_SOURCE_DIR})
endif()
# A copy, since searching /usr/include would put the system's C library ahead of a conda toolchain's.
configure_file(${xxHash_INCLUDE_DIR}/xxhash.h ${PROJECT_BINARY_DIR}/xxhash/xxhash.h COPYONLY)

# Highway and OpenMP, with the targets that are worth their compile time. SVE's vectors have no size at
# compile time, which register blocking needs; those CPUs run the NEON code.
add_library(xdna_gemm_simd INTERFACE)
target_link_libraries(xdna_gemm_simd INTERFACE $<IF:$<TARGET_EXISTS:hwy::hwy>,hwy::hwy,hwy> OpenMP::OpenMP_CXX)
set(xdna_gemm_disabled_targets
  "HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|(HWY_AVX3_ZEN4-1)|HWY_NEON|HWY_ALL_SVE|HWY_RVV")

# Instrumented kernels are slow to compile, and sanitizers find nothing in those that this CPU cannot run.
if(XDNA_GEMM_SANITIZERS)
  file(STRINGS /proc/cpuinfo cpu_flags REGEX "^flags" LIMIT_COUNT 1)
  if(NOT cpu_flags MATCHES " avx512f")
    string(APPEND xdna_gemm_disabled_targets "|HWY_AVX3")
  endif()
  if(NOT cpu_flags MATCHES " avx512_bf16")
    string(APPEND xdna_gemm_disabled_targets "|HWY_AVX3_ZEN4")
  endif()
endif()
target_compile_definitions(xdna_gemm_simd INTERFACE "HWY_DISABLED_TARGETS=(${xdna_gemm_disabled_targets})")
