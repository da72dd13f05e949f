# The fine-tuner. Everything but its commands is a library, so that tests can link it.

file(GLOB sources CONFIGURE_DEPENDS gguf/*.cpp model/*.cpp run/*.cpp text/*.cpp train/*.cpp)
add_library(finetune STATIC ${sources})
xdna_gemm_configure(finetune)
xdna_gemm_compile_together(reading gguf text)
xdna_gemm_compile_together(training run train)
target_include_directories(finetune PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/tools)
target_link_libraries(finetune PUBLIC xdna_gemm_tools_common xdna_gemm_support PRIVATE xdna_gemm_simd nlohmann_json::nlohmann_json)

# Debian's builds of these have no CMake package, so look for the files. Without them it makes no target.
function(import_c_library target package header library)
  set(prefix ${PROJECT_BINARY_DIR}/conda/${package})
  foreach(attempt IN ITEMS installed conda)
    if(attempt STREQUAL "conda")
      xdna_gemm_get_from_conda(${package} ${prefix})
    endif()
    find_path(${package}_INCLUDE_DIR ${header} PATHS ${prefix}/include)
    find_library(${package}_LIBRARY ${library} PATHS ${prefix}/lib)
    if(${package}_INCLUDE_DIR AND ${package}_LIBRARY)
      file(REAL_PATH ${${package}_LIBRARY} file)
      string(REGEX MATCH "lib${library}\\.so\\.[0-9]+" soname ${file})
      add_library(${target} SHARED IMPORTED GLOBAL)
      set_target_properties(${target} PROPERTIES IMPORTED_LOCATION ${${package}_LIBRARY}
        IMPORTED_SONAME "${soname}" INTERFACE_INCLUDE_DIRECTORIES ${${package}_INCLUDE_DIR})
      return()
    endif()
  endforeach()
endfunction()

import_c_library(xdna_gemm_pcre2 PCRE2 pcre2.h pcre2-8)
if(NOT TARGET xdna_gemm_pcre2)
  xdna_gemm_fetch(PCRE2 PCRE2Project/pcre2 pcre2-10.47 PCRE2_BUILD_TESTS PCRE2_BUILD_PCRE2GREP)
  add_library(xdna_gemm_pcre2 ALIAS pcre2-8-static)
endif()
import_c_library(xdna_gemm_utf8proc utf8proc utf8proc.h utf8proc)
if(NOT TARGET xdna_gemm_utf8proc)
  xdna_gemm_fetch(utf8proc JuliaStrings/utf8proc v2.11.3 UTF8PROC_INSTALL)
  add_library(xdna_gemm_utf8proc ALIAS utf8proc)
endif()
target_link_libraries(finetune PRIVATE xdna_gemm_pcre2 xdna_gemm_utf8proc)

file(GLOB command_sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(xdna-finetune ${command_sources})
xdna_gemm_configure(xdna-finetune)
target_link_libraries(xdna-finetune PRIVATE finetune xdna_gemm_tools_common xdna_gemm CLI11::CLI11 nlohmann_json::nlohmann_json)
# The commands only parse, call and print, and optimising CLI11 is slow.
target_compile_options(xdna-finetune PRIVATE -O0)
# Ninja starts a program's sources last. In two halves they leave no core idle.
set_source_files_properties(cli/main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# The linker keeps the first copy of a template that it meets, which must be the optimised one.
target_link_options(xdna-finetune PRIVATE LINKER:--whole-archive,$<TARGET_FILE:finetune>,--no-whole-archive)

# The program looks for its Python helper in ../share/xdna_gemm. A build tree links to the source and to a Python.
find_program(XDNA_GEMM_HELPER_PYTHON python3 DOC "A Python with the packages of xdna-finetune's helper")
foreach(folder IN ITEMS ${PROJECT_BINARY_DIR}/share/xdna_gemm ${PROJECT_BINARY_DIR}/tests/share/xdna_gemm)
  file(MAKE_DIRECTORY ${folder})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/python/helper ${folder}/helper SYMBOLIC)
  file(CREATE_LINK ${XDNA_GEMM_HELPER_PYTHON} ${folder}/python3 SYMBOLIC)
endforeach()
