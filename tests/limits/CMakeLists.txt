if(TARGET finetune)
  xdna_gemm_add_tests(limits)
  target_link_libraries(limits_tests PRIVATE finetune test_support)
  # A sanitizer's allocator ends the process where the system's would throw.
  if(XDNA_GEMM_SANITIZERS)
    set_source_files_properties(out_of_memory_test.cpp PROPERTIES HEADER_FILE_ONLY ON)
  endif()
endif()
