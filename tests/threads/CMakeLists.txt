xdna_gemm_add_tests(threads threads)
if(TARGET finetune)
  target_sources(threads_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}/training/training_test.cpp)
  target_link_libraries(threads_tests PRIVATE finetune test_support)
endif()

add_executable(planted_race planted/race.cpp)
xdna_gemm_configure(planted_race)
set_target_properties(planted_race PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_link_libraries(planted_race PRIVATE OpenMP::OpenMP_CXX xdna_gemm_objects xdna_gemm_driver)

if(XDNA_GEMM_SANITIZERS MATCHES thread)
  # ThreadSanitizer cannot see how an OpenMP runtime synchronises. Archer tells it, for LLVM's.
  cmake_path(GET OpenMP_omp_LIBRARY PARENT_PATH openmp_folder)
  find_library(ARCHER_LIBRARY archer_static HINTS ${openmp_folder} REQUIRED)
  foreach(program IN ITEMS threads_tests planted_race)
    target_link_libraries(${program} PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,${ARCHER_LIBRARY}>)
  endforeach()

  add_dependencies(threads_tests planted_race)
  add_test(NAME "threads: a race within a team is reported" COMMAND planted_race)
  set_tests_properties("threads: a race within a team is reported" PROPERTIES
    PASS_REGULAR_EXPRESSION "data race.*global 'unguarded'")
endif()
