if(TARGET finetune)
  xdna_gemm_add_tests(limits)
  target_link_libraries(limits_tests PRIVATE finetune test_support)
endif()
