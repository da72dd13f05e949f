cmake_minimum_required(VERSION 3.25)
project(xdna_gemm VERSION 0.3.0 DESCRIPTION "Matrix multiplication for AMD Ryzen AI NPUs" LANGUAGES C CXX)

option(XDNA_GEMM_BUILD_TOOLS "Build the command-line programs and the examples" ${PROJECT_IS_TOP_LEVEL})
option(XDNA_GEMM_BUILD_TESTS "Offer the `tests` and `benchmarks` targets" ${PROJECT_IS_TOP_LEVEL})
option(XDNA_GEMM_BUILD_PYTHON "Build the Python module, for Python_EXECUTABLE" OFF)
option(XDNA_GEMM_INSTALL "Give `cmake --install` its rules" ${PROJECT_IS_TOP_LEVEL})
option(XDNA_GEMM_UNITY "Compile sources in groups: quicker from scratch, slower after one edit" ON)
option(XDNA_GEMM_WERROR "Treat warnings as errors" OFF)
set(XDNA_GEMM_SANITIZERS "" CACHE STRING "A list for -fsanitize=, such as address,undefined")

include(cmake/settings.cmake)
include(cmake/dependencies.cmake)

# Plain utilities that the library and the programs share. They need only the public API, and are not installed.
add_library(xdna_gemm_support INTERFACE)
target_include_directories(xdna_gemm_support INTERFACE include support/include)
target_link_libraries(xdna_gemm_support INTERFACE fmt::fmt)

# The library's code, compiled once: the shared library exports its public part, and the tests see all of it.
add_library(xdna_gemm_objects OBJECT)
xdna_gemm_configure(xdna_gemm_objects)
target_include_directories(xdna_gemm_objects PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(xdna_gemm_objects PUBLIC xdna_gemm_support xdna_gemm_simd nlohmann_json::nlohmann_json)
target_link_libraries(xdna_gemm_objects PRIVATE $<IF:$<TARGET_EXISTS:mbedcrypto>,mbedcrypto,MbedTLS::mbedcrypto>)
target_compile_definitions(xdna_gemm_objects PRIVATE XDNA_GEMM_VERSION="${PROJECT_VERSION}")
file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.cpp backends/*.cpp)
list(FILTER library_sources EXCLUDE REGEX "/backends/xrt/driver_(xrt|missing).cpp$")
target_sources(xdna_gemm_objects PRIVATE ${library_sources})
xdna_gemm_compile_together(host src/arithmetic src/cache src/front src/pack src/runtime src/simd
  backends/cpu backends/exact)
xdna_gemm_compile_together(array src/base src/dataflow src/plan src/stream src/xclbin
  backends/shared backends/sim backends/staged backends/xrt)
xdna_gemm_compile_together(files src/golden src/io src/manifest src/model src/verify)
set_source_files_properties(backends/cpu/kernels.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)  # slow enough alone
target_include_directories(xdna_gemm_objects SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/xxhash)
set_source_files_properties(src/cache/digest.cpp PROPERTIES COMPILE_OPTIONS -O3)  # XXH3 needs its loops unrolled
include(cmake/xrt.cmake)

# It goes up with every release that changes the ABI; tests/compatibility/check-soname insists.
set(xdna_gemm_soversion 2)

add_library(xdna_gemm SHARED)
xdna_gemm_configure(xdna_gemm)
target_link_libraries(xdna_gemm PRIVATE xdna_gemm_objects xdna_gemm_driver)
set_target_properties(xdna_gemm PROPERTIES LINK_DEPENDS ${PROJECT_SOURCE_DIR}/cmake/exports.map)
target_link_options(xdna_gemm PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
target_link_options(xdna_gemm PRIVATE LINKER:-z,nodelete) # its threads outlive dlclose()
add_library(xdna_gemm::xdna_gemm ALIAS xdna_gemm)
if(xdna_gemm_links_xrt)
  target_link_options(xdna_gemm INTERFACE ${xdna_gemm_xrt_link_option})
endif()
target_include_directories(xdna_gemm PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(xdna_gemm PUBLIC cxx_std_20)
set_target_properties(xdna_gemm PROPERTIES VERSION ${xdna_gemm_soversion}.${PROJECT_VERSION} SOVERSION ${xdna_gemm_soversion})

if(XDNA_GEMM_BUILD_TOOLS)
  add_subdirectory(tools)
  add_subdirectory(examples)
endif()
if(XDNA_GEMM_BUILD_PYTHON)
  add_subdirectory(python)
endif()
if(XDNA_GEMM_INSTALL)
  include(cmake/install.cmake)
endif()
if(XDNA_GEMM_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests EXCLUDE_FROM_ALL)
  add_subdirectory(bench EXCLUDE_FROM_ALL)
endif()
