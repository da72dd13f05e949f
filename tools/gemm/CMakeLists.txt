# Everything but the parser, so that tests can link it.
file(GLOB command_sources CONFIGURE_DEPENDS *.cpp)
list(FILTER command_sources EXCLUDE REGEX "/main.cpp$")
add_library(xdna_gemm_commands STATIC ${command_sources})
xdna_gemm_configure(xdna_gemm_commands)
target_link_libraries(xdna_gemm_commands PUBLIC xdna_gemm_tools_common PRIVATE nlohmann_json::nlohmann_json)

add_executable(xdna-gemm main.cpp)
xdna_gemm_configure(xdna-gemm)
target_link_libraries(xdna-gemm PRIVATE xdna_gemm_commands xdna_gemm CLI11::CLI11)
# Optimising CLI11 takes most of a minute and gains nothing.
target_compile_options(xdna-gemm PRIVATE -O0)
