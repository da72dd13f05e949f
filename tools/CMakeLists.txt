# The programs. They see the library's public API and support/, and nothing of src/.
xdna_gemm_require(CLI11 2.1 CLIUtils/CLI11 v2.5.0)
find_package(Threads REQUIRED)

file(GLOB common_sources CONFIGURE_DEPENDS common/*.cpp)
add_library(xdna_gemm_tools_common STATIC ${common_sources})
xdna_gemm_configure(xdna_gemm_tools_common)
target_include_directories(xdna_gemm_tools_common PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(xdna_gemm_tools_common PUBLIC xdna_gemm_support Threads::Threads PRIVATE nlohmann_json::nlohmann_json)

add_subdirectory(gemm)
add_subdirectory(finetune)
