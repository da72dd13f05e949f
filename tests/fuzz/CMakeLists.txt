# The program that ./run builds. It takes the parsers' sources alone, since kernels are slow to instrument.
if(TARGET finetune AND XDNA_GEMM_SANITIZERS MATCHES "fuzzer")
  set(root ${PROJECT_SOURCE_DIR})
  set(parsers tests/fuzz/* tests/support/scratch_folder tests/support/xclbin_writer
    backends/sim/fault backends/sim/interpreter backends/sim/learn backends/sim/memory_tile backends/sim/shims
    backends/sim/dataflows/* src/xclbin/* src/xclbin/*/* src/arithmetic/model
    src/io/* src/manifest/* src/plan/* src/dataflow/* src/dataflow/*/* src/stream/* src/arithmetic/facts src/pack/subtile src/base/format src/base/shape
    src/model/* src/model/*/* tools/common/helper tools/common/hub tools/finetune/model/frozen_matrix
    tools/finetune/train/adapter_targets tools/finetune/text/* tools/finetune/model/parameters tools/finetune/train/model_* tools/finetune/train/adapter
    tools/finetune/train/checkpoint tools/finetune/train/loss_curve tools/finetune/train/tensors)
  list(TRANSFORM parsers REPLACE ".+" "${root}/\\0.cpp")
  file(GLOB sources CONFIGURE_DEPENDS ${parsers})
  list(FILTER sources EXCLUDE REGEX "/(replay_test|tune)\\.cpp$")
  add_executable(xdna-fuzz ${sources})
  xdna_gemm_configure(xdna-fuzz)
  target_compile_options(xdna-fuzz PRIVATE -O1 -ffunction-sections)
  target_link_options(xdna-fuzz PRIVATE LINKER:--gc-sections,-z,start-stop-gc)  # drops the functions that would need a backend
  target_compile_definitions(xdna-fuzz PRIVATE XDNA_GEMM_SOURCE_DIR="${root}" _GLIBCXX_ASSERTIONS)
  target_include_directories(xdna-fuzz PRIVATE ${root} ${root}/tools ${root}/tools/finetune)
  target_link_libraries(xdna-fuzz PRIVATE xdna_gemm_support nlohmann_json::nlohmann_json MbedTLS::mbedcrypto
    xdna_gemm_pcre2 xdna_gemm_utf8proc)
endif()
