# oneDNN is the peer. It takes an hour to build, so it is never fetched.
find_package(dnnl 3 CONFIG QUIET)
if(NOT dnnl_FOUND)
  add_custom_target(benchmarks
    COMMAND ${CMAKE_COMMAND} -E echo "The benchmarks need oneDNN 3 with OpenMP: put micromamba on PATH, or install it."
    COMMAND ${CMAKE_COMMAND} -E false)
  return()
endif()
xdna_gemm_require(benchmark 1.7 google/benchmark v1.9.4 BENCHMARK_ENABLE_TESTING BENCHMARK_ENABLE_INSTALL)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(xdna-gemm-bench ${sources})
xdna_gemm_configure(xdna-gemm-bench)
target_link_libraries(xdna-gemm-bench PRIVATE xdna_gemm_objects xdna_gemm_driver DNNL::dnnl benchmark::benchmark
  ${CMAKE_DL_LIBS})
if(TARGET finetune)
  file(GLOB finetune_sources CONFIGURE_DEPENDS finetune/*.cpp)
  target_sources(xdna-gemm-bench PRIVATE ${finetune_sources})
  target_link_libraries(xdna-gemm-bench PRIVATE finetune)
endif()
add_custom_target(benchmarks DEPENDS xdna-gemm-bench)
