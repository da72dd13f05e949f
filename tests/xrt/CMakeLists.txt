# The xrt backend, through Debian's XRT and over a stand-in kernel driver. See docs/testing.md.

if(NOT TARGET xdna_gemm_test_driver OR NOT TARGET xdna-finetune)
  file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
  foreach(source IN LISTS sources)
    file(STRINGS ${source} cases REGEX "^TEST_CASE")
    list(TRANSFORM cases REPLACE "^[^\"]*\"([^\"]*)\".*" "xrt:\\1")
    foreach(case IN LISTS cases)
      add_test(NAME "${case}" COMMAND ${CMAKE_COMMAND} -E echo "SKIPPED: `make test-xrt` unpacks the XRT that this needs")
      set_tests_properties("${case}" PROPERTIES SKIP_REGULAR_EXPRESSION "SKIPPED: ")
    endforeach()
  endforeach()
  return()
endif()

cmake_path(GET xdna_gemm_test_xrt_library PARENT_PATH libraries)
file(GLOB loader ${libraries}/ld-linux*)
list(APPEND CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES ${libraries})  # in a run path, it would hide the toolchain's libstdc++

# libxdna_gemm again, from the same objects and under the same name, but with that XRT.
add_library(xdna_gemm_on_test_xrt SHARED)
xdna_gemm_configure(xdna_gemm_on_test_xrt)
target_link_libraries(xdna_gemm_on_test_xrt PRIVATE xdna_gemm_objects xdna_gemm_test_driver)
target_include_directories(xdna_gemm_on_test_xrt PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(xdna_gemm_on_test_xrt PUBLIC xdna_gemm_support)
target_link_options(xdna_gemm_on_test_xrt INTERFACE ${xdna_gemm_xrt_link_option})
set_target_properties(xdna_gemm_on_test_xrt PROPERTIES
  OUTPUT_NAME xdna_gemm SOVERSION ${xdna_gemm_soversion} LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(xrt_stand_in_panel OBJECT stand_in/panel.cpp)
xdna_gemm_configure(xrt_stand_in_panel)
target_include_directories(xrt_stand_in_panel PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(xrt_stand_in_panel PRIVATE xdna_gemm_support)

add_library(xrt_stand_in MODULE stand_in/driver.cpp stand_in/system_calls.cpp)
xdna_gemm_configure(xrt_stand_in)
xdna_gemm_include_only(xrt_stand_in ${XDNA_GEMM_TEST_XRT}/usr/include/drm)
target_link_libraries(xrt_stand_in PRIVATE xrt_stand_in_panel xdna_gemm_on_test_xrt ${CMAKE_DL_LIBS})
set_target_properties(xrt_stand_in PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# XRT reads the xrt.ini beside the running executable, which here is the loader.
configure_file(${loader} loader COPYONLY)
file(CREATE_LINK loader ${CMAKE_CURRENT_BINARY_DIR}/loader-link SYMBOLIC)  # see ../leaks.supp
configure_file(xrt.ini xrt.ini COPYONLY)
set(launcher ${CMAKE_CURRENT_BINARY_DIR}/with-stand-in)
configure_file(with-stand-in.in with-stand-in.in @ONLY)
file(GENERATE OUTPUT ${launcher} INPUT ${CMAKE_CURRENT_BINARY_DIR}/with-stand-in.in USE_SOURCE_PERMISSIONS)

set(CMAKE_CROSSCOMPILING_EMULATOR ${launcher})  # doctest's CMake script starts the tests through this
link_libraries(xdna_gemm_on_test_xrt)           # ahead of the library's code in test_support
xdna_gemm_add_tests(xrt xrt)
target_link_libraries(xrt_tests PRIVATE xrt_stand_in_panel finetune ${xdna_gemm_test_xrt_library})
xdna_gemm_include_only(xrt_tests ${XDNA_GEMM_TEST_XRT}/usr/include/xrt ${XDNA_GEMM_TEST_XRT}/usr/include/uuid)
target_compile_definitions(xrt_tests PRIVATE
  XRT_ROOT="${XDNA_GEMM_TEST_XRT}" XRT_LIBRARIES="${libraries}" XRT_LOADER="${loader}" WITH_STAND_IN="${launcher}"
  XDNA_GEMM_PROGRAM="$<TARGET_FILE:xdna-gemm>" XDNA_FINETUNE_PROGRAM="$<TARGET_FILE:xdna-finetune>"
  $<$<CONFIG:Release>:FULL_SIZES>)
add_dependencies(xrt_tests xrt_stand_in xdna-gemm xdna-finetune)
