# The extension module, and the rest of what a wheel holds.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(xdna_gemm_python NB_SUPPRESS_WARNINGS native.cpp)
xdna_gemm_configure(xdna_gemm_python)
target_link_libraries(xdna_gemm_python PRIVATE xdna_gemm)

set(package ${CMAKE_CURRENT_BINARY_DIR}/xdna_gemm)
set_target_properties(xdna_gemm_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})

if(SKBUILD)
  function(xdna_gemm_add_to_wheel target folder path_to_libraries)
    install(TARGETS ${target} DESTINATION ${folder} COMPONENT python)
    # The link path is for an XRT outside the loader's usual folders.
    set_target_properties(${target} PROPERTIES
      INSTALL_RPATH $ORIGIN/${path_to_libraries} INSTALL_RPATH_USE_LINK_PATH ON)
  endfunction()
  # A wheel cannot hold links, so the library has one name.
  set_property(TARGET xdna_gemm PROPERTY VERSION)
  set_property(TARGET xdna_gemm PROPERTY SOVERSION)
  set_property(TARGET xdna_gemm PROPERTY OUTPUT_NAME xdna_gemm_wheel)
  xdna_gemm_add_to_wheel(xdna_gemm xdna_gemm/lib .)
  xdna_gemm_add_to_wheel(xdna_gemm_python xdna_gemm lib)
  xdna_gemm_add_to_wheel(xdna-gemm xdna_gemm/bin ../lib)
  xdna_gemm_add_to_wheel(xdna-finetune xdna_gemm/bin ../lib)
  install(DIRECTORY helper DESTINATION xdna_gemm/share/xdna_gemm COMPONENT python PATTERN __pycache__ EXCLUDE)
  include(${PROJECT_SOURCE_DIR}/cmake/bundling.cmake)
  xdna_gemm_bundle_dependencies(DESTINATION xdna_gemm/lib COMPONENT python)
else()
  set_target_properties(xdna_gemm_python PROPERTIES EXCLUDE_FROM_ALL ON)
  # Links to the sources complete the package, so PYTHONPATH=build/python imports it.
  file(MAKE_DIRECTORY ${package})
  file(GLOB sources CONFIGURE_DEPENDS xdna_gemm/*.py xdna_gemm/*.pyi xdna_gemm/py.typed xdna_gemm/torch)
  foreach(source IN LISTS sources)
    cmake_path(GET source FILENAME name)
    file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
  endforeach()
endif()
