if(TARGET gpt2)
  xdna_gemm_add_tests(limits)
  target_link_libraries(limits_tests PRIVATE gpt2 test_support)
endif()
