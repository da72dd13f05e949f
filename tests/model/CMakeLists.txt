if(XDNA_GEMM_BUILD_TOOLS)
  xdna_gemm_add_tests(model)
  target_link_libraries(model_tests PRIVATE finetune test_support)
endif()
