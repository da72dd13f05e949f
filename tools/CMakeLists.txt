# The programs. They use the library's public API, and those headers of src/ that need nothing more.
xdna_gemm_require(CLI11 2.1 CLIUtils/CLI11 v2.5.0)
find_package(Threads REQUIRED)

file(GLOB common_sources CONFIGURE_DEPENDS common/*.cpp)
add_library(xdna_gemm_tools_common STATIC ${common_sources})
xdna_gemm_configure(xdna_gemm_tools_common)
target_include_directories(xdna_gemm_tools_common PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(xdna_gemm_tools_common PUBLIC fmt::fmt Threads::Threads)

add_subdirectory(gemm)
add_subdirectory(finetune)
