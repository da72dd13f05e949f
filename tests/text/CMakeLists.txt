if(TARGET finetune)
  xdna_gemm_add_tests(text)
  target_link_libraries(text_tests PRIVATE finetune)
endif()
