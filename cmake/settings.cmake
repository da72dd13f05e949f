# Compiler settings for the project's own targets. Nothing here leaks into a parent project.

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Release, Debug or Sanitize" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")  # the hot loops are unrolled by hand, so -O3 only costs build time
set(CMAKE_CXX_FLAGS_SANITIZE "-O0 -g1")  # optimising instrumented code takes longer than the tests do
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# Much of a build's time goes on the same headers and templates again, so a target's sources are compiled a folder
# at a time, or in these larger groups. A group that took longer than backends/cpu/kernels.cpp would hold up a
# machine with many cores. Precompiled headers gain nothing on top of this.
function(xdna_gemm_compile_together group)
  list(TRANSFORM ARGN APPEND /*.cpp)
  file(GLOB_RECURSE sources ${ARGN})
  set_source_files_properties(${sources} PROPERTIES XDNA_GEMM_GROUP ${group})
endfunction()

# Highway compiles a file once for each instruction set by including it again, so such sources cannot join a group.
# This makes one such file of them all. Each names itself as the one to include, which the last lines undo.
function(xdna_gemm_join_vector_sources target result)
  set(joined ${CMAKE_CURRENT_BINARY_DIR}/Unity/${target}_vectors.cpp)
  list(TRANSFORM ARGN REPLACE ".+" "#include \"\\0\"" OUTPUT_VARIABLE includes)
  list(JOIN includes "\n" includes)
  file(CONFIGURE OUTPUT ${joined} @ONLY CONTENT [[
#define HWY_TARGET_INCLUDE "@joined@"
#include <hwy/foreach_target.h>
@includes@
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "@joined@"
]])
  set_source_files_properties(${ARGN} PROPERTIES HEADER_FILE_ONLY ON)
  target_sources(${target} PRIVATE ${joined})
  set(${result} ${joined} PARENT_SCOPE)
endfunction()

function(xdna_gemm_group_sources target)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "^/.*\\.cpp$")
  set(vector_sources)
  set(hot_sources)
  foreach(source IN LISTS sources)
    file(STRINGS ${source} multi_target REGEX "foreach_target.h>")
    get_source_file_property(stands_alone ${source} SKIP_UNITY_BUILD_INCLUSION)
    if(multi_target AND stands_alone)
      list(APPEND hot_sources ${source})
    elseif(multi_target)
      list(APPEND vector_sources ${source})
    else()
      get_source_file_property(group ${source} XDNA_GEMM_GROUP)
      if(NOT group)
        cmake_path(GET source PARENT_PATH folder)
        cmake_path(GET folder FILENAME group)
      endif()
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
    endif()
  endforeach()
  if(vector_sources)
    xdna_gemm_join_vector_sources(${target} joined ${vector_sources})
    list(APPEND hot_sources ${joined})
  endif()
  # Unrolling their loops would copy each sanitizer check hundreds of times.
  set_source_files_properties(${hot_sources} PROPERTIES
    COMPILE_OPTIONS $<$<CONFIG:Sanitize>:-O1> COMPILE_DEFINITIONS $<$<CONFIG:Sanitize>:XDNA_GEMM_UNROLL=>)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  # GCC would take a source for a header.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
endfunction()

function(xdna_gemm_configure target)
  if(XDNA_GEMM_UNITY)
    cmake_language(EVAL CODE "cmake_language(DEFER CALL xdna_gemm_group_sources ${target})")
  endif()
  set_target_properties(${target} PROPERTIES
    CXX_STANDARD 20
    CXX_EXTENSIONS OFF
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  # The contract states where a multiply and an add are fused, so the compiler may not choose.
  target_compile_options(${target} PRIVATE
    -ffp-contract=off -Wall -Wextra -Wshadow -Wno-missing-field-initializers
    $<$<BOOL:${XDNA_GEMM_WERROR}>:-Werror>)
  # GCC collects its garbage less often, and writes the same code a tenth sooner.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:--param=ggc-min-expand=300>)
  if(XDNA_GEMM_SANITIZERS)
    target_compile_options(${target} PRIVATE -fsanitize=${XDNA_GEMM_SANITIZERS} -fno-sanitize-recover=all
      $<$<CXX_COMPILER_ID:Clang>:-fsanitize-ignorelist=${PROJECT_SOURCE_DIR}/cmake/sanitizer-ignores.txt>)
    target_link_options(${target} PRIVATE -fsanitize=${XDNA_GEMM_SANITIZERS})
  endif()
endfunction()
