if(TARGET xdna-finetune)
  xdna_gemm_add_tests(finetune)
  target_link_libraries(finetune_tests PRIVATE finetune test_support)
  add_library(failing_rename MODULE failing_rename.c)
  target_compile_definitions(finetune_tests PRIVATE XDNA_FINETUNE_PROGRAM="$<TARGET_FILE:xdna-finetune>"
    FAILING_RENAME_LIBRARY="$<TARGET_FILE:failing_rename>")
  add_dependencies(finetune_tests xdna-finetune failing_rename)
endif()
