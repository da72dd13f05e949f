# The fine-tuner. Everything but its commands is a library, so that tests can link it.

file(GLOB sources CONFIGURE_DEPENDS model/*.cpp text/*.cpp train/*.cpp)
add_library(gpt2 STATIC ${sources})
xdna_gemm_configure(gpt2)
target_include_directories(gpt2 PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(gpt2 PUBLIC fmt::fmt PRIVATE xdna_gemm_simd nlohmann_json::nlohmann_json)

# Neither Debian's PCRE2 nor conda-forge's has a CMake package, so look for the files.
set(pcre2_prefix ${PROJECT_BINARY_DIR}/conda/PCRE2)
macro(find_pcre2)
  find_path(PCRE2_INCLUDE_DIR pcre2.h PATHS ${pcre2_prefix}/include)
  find_library(PCRE2_LIBRARY pcre2-8 PATHS ${pcre2_prefix}/lib)
endmacro()
find_pcre2()
if(NOT PCRE2_INCLUDE_DIR OR NOT PCRE2_LIBRARY)
  xdna_gemm_get_from_conda(PCRE2 ${pcre2_prefix})
  find_pcre2()
endif()
if(PCRE2_INCLUDE_DIR AND PCRE2_LIBRARY)
  add_library(xdna_gemm_pcre2 SHARED IMPORTED GLOBAL)
  set_target_properties(xdna_gemm_pcre2 PROPERTIES IMPORTED_LOCATION ${PCRE2_LIBRARY}
    IMPORTED_SONAME libpcre2-8.so.0 INTERFACE_INCLUDE_DIRECTORIES ${PCRE2_INCLUDE_DIR})
  target_link_libraries(gpt2 PRIVATE xdna_gemm_pcre2)
else()
  xdna_gemm_fetch(PCRE2 PCRE2Project/pcre2 pcre2-10.47 PCRE2_BUILD_TESTS PCRE2_BUILD_PCRE2GREP)
  target_link_libraries(gpt2 PRIVATE pcre2-8-static)
endif()

file(GLOB command_sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(xdna-finetune ${command_sources})
xdna_gemm_configure(xdna-finetune)
target_link_libraries(xdna-finetune PRIVATE gpt2 xdna_gemm_tools_common xdna_gemm CLI11::CLI11 nlohmann_json::nlohmann_json)
# The commands only parse, call and print, and optimising CLI11 is slow.
target_compile_options(xdna-finetune PRIVATE -O0)
