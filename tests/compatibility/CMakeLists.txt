if(TARGET xdna-finetune)
  xdna_gemm_add_tests(compatibility)
  target_compile_definitions(compatibility_tests PRIVATE
    STORED_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/stored" XDNA_FINETUNE_PROGRAM="$<TARGET_FILE:xdna-finetune>")
  add_dependencies(compatibility_tests xdna-finetune)
endif()
