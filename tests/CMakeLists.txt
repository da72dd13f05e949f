# A few programs of tests, and one CTest entry for each test case, named after its folder.

xdna_gemm_require(doctest 2.4 doctest/doctest v2.4.12)
if(doctest_FOUND)
  include(${doctest_DIR}/doctest.cmake)
else()
  FetchContent_GetProperties(doctest)
  include(${doctest_SOURCE_DIR}/scripts/cmake/doctest.cmake)
endif()

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${support_sources} $<TARGET_OBJECTS:xdna_gemm_objects>)
xdna_gemm_configure(test_support)
target_compile_options(test_support PRIVATE -O1) # for the f64 references
target_link_libraries(test_support PUBLIC xdna_gemm_objects xdna_gemm_driver doctest::doctest)
# With Clang 22 doctest would name test cases by their lines, which collide in a unity build.
target_compile_definitions(test_support PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS DOCTEST_COUNTER=__COUNTER__)

add_custom_target(tests)

# Makes the program `<name>_tests` from the sources of the folders that follow, which are compiled as one.
function(xdna_gemm_add_tests name)
  set(program ${name}_tests)
  add_executable(${program})
  xdna_gemm_configure(${program})
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  # Compiling a test takes longer than running it.
  target_compile_options(${program} PRIVATE -O0)
  target_compile_definitions(${program} PRIVATE XDNA_GEMM_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_link_libraries(${program} PRIVATE test_support)
  add_dependencies(tests ${program})
  foreach(folder IN LISTS ARGN)
    file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/${folder}/*.cpp)
    target_sources(${program} PRIVATE ${sources})
    xdna_gemm_compile_together(${name} ${PROJECT_SOURCE_DIR}/tests/${folder})
    # The first word of TEST_SPEC is taken as a pattern of names.
    doctest_discover_tests(${program} TEST_SPEC * --source-file=*/tests/${folder}/* TEST_PREFIX "${folder}: "
      PROPERTIES SKIP_REGULAR_EXPRESSION "SKIPPED: ")
  endforeach()
endfunction()

# These are the ones that also run on Arm.
xdna_gemm_add_tests(kernel arithmetic core cpu)

xdna_gemm_add_tests(library io manifest plan sim staged stream verify)
target_link_libraries(library_tests PRIVATE $<IF:$<TARGET_EXISTS:mbedcrypto>,mbedcrypto,MbedTLS::mbedcrypto>)
target_compile_definitions(library_tests PRIVATE IO_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/io/data/")

if(XDNA_GEMM_BUILD_TOOLS)
  target_compile_definitions(library_tests PRIVATE
    XDNA_GEMM_PROGRAM="$<TARGET_FILE:xdna-gemm>" XDNA_GEMM_EXAMPLE="$<TARGET_FILE:gpt2_manifest>")
  add_dependencies(library_tests xdna-gemm gpt2_manifest)
  add_test(NAME "plan: the command line"
    COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:xdna-gemm> -P ${CMAKE_CURRENT_SOURCE_DIR}/plan/command_test.cmake)

  add_library(failing_rename MODULE finetune/failing_rename.c)
  xdna_gemm_add_tests(program cli compatibility finetune fuzz limits model text)
  # test_support holds the library's code, so it must follow the programs' too.
  target_link_libraries(program_tests PRIVATE xdna_gemm_commands finetune test_support)
  target_compile_definitions(program_tests PRIVATE
    XDNA_GEMM_PROGRAM="$<TARGET_FILE:xdna-gemm>" XDNA_FINETUNE_PROGRAM="$<TARGET_FILE:xdna-finetune>"
    FAILING_RENAME_LIBRARY="$<TARGET_FILE:failing_rename>" STORED_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/compatibility/stored")
  add_dependencies(program_tests xdna-gemm xdna-finetune failing_rename)
  # A sanitizer's allocator ends the process where the system's would throw.
  if(XDNA_GEMM_SANITIZERS)
    set_source_files_properties(limits/out_of_memory_test.cpp PROPERTIES HEADER_FILE_ONLY ON)
  endif()
endif()

file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
list(TRANSFORM folders REPLACE "/CMakeLists.txt$" "")
foreach(folder IN LISTS folders)
  add_subdirectory(${folder})
endforeach()
