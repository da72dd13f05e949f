# What test_compiler.py runs on each stream that the real compiler makes.
add_executable(check-stream check_stream.cpp)
xdna_gemm_configure(check-stream)
target_link_libraries(check-stream PRIVATE xdna_gemm fmt::fmt)
add_dependencies(tests check-stream)
