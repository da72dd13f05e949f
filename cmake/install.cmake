# What `cmake --install` writes. Its parts find one another by relative paths, so the prefix can be moved.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
include(${CMAKE_CURRENT_LIST_DIR}/bundling.cmake)

# Libraries that live in the checkout or the build tree would vanish with it, so they come along.
set(private_libraries ${CMAKE_INSTALL_LIBDIR}/xdna_gemm)
xdna_gemm_bundle_dependencies(UNDER ${CMAKE_SOURCE_DIR} ${CMAKE_BINARY_DIR} DESTINATION ${private_libraries})

function(xdna_gemm_install target folder)
  file(RELATIVE_PATH libraries ${folder} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH $ORIGIN/${libraries} $ORIGIN/${libraries}/xdna_gemm)
  set_property(TARGET ${target} PROPERTY INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${target} ${ARGN})
endfunction()

xdna_gemm_install(xdna_gemm ${CMAKE_INSTALL_FULL_LIBDIR}
  EXPORT xdna_gemm INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(XDNA_GEMM_BUILD_TOOLS)
  xdna_gemm_install(xdna-gemm ${CMAKE_INSTALL_FULL_BINDIR})
  xdna_gemm_install(xdna-finetune ${CMAKE_INSTALL_FULL_BINDIR})
  # The helper runs on the system's Python. Jinja2 is plain Python, so it comes along if the build's has it.
  execute_process(COMMAND ${XDNA_GEMM_HELPER_PYTHON} -c
    "import jinja2, markupsafe; print(*jinja2.__path__, *markupsafe.__path__, sep=';', end='')"
    OUTPUT_VARIABLE helper_packages ERROR_QUIET)
  cmake_path(SET helper_folder NORMALIZE ${CMAKE_INSTALL_BINDIR}/../share/xdna_gemm/helper)
  install(DIRECTORY python/helper/ ${helper_packages} DESTINATION ${helper_folder}
    FILES_MATCHING PATTERN *.py PATTERN __pycache__ EXCLUDE)
  install(CODE [[message(STATUS "For hub names, Parquet and export: python3 -m pip install huggingface_hub pyarrow gguf")]])
endif()
install(DIRECTORY include/xdna_gemm TYPE INCLUDE)
install(DIRECTORY manifests/ DESTINATION ${CMAKE_INSTALL_DATADIR}/xdna_gemm FILES_MATCHING PATTERN *.json)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/xdna_gemm)

# The public headers need no other package, so the exported target is the whole configuration.
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/xdna_gemm)
install(EXPORT xdna_gemm NAMESPACE xdna_gemm:: FILE xdna_gemmConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(xdna_gemmConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/xdna_gemmConfigVersion.cmake DESTINATION ${package_folder})

block()
  file(RELATIVE_PATH headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  set(link_flags "")
  if(xdna_gemm_links_xrt)
    string(REPLACE "LINKER:" " -Wl," link_flags ${xdna_gemm_xrt_link_option})
  endif()
  configure_file(${CMAKE_CURRENT_LIST_DIR}/xdna_gemm.pc.in xdna_gemm.pc @ONLY)
endblock()
install(FILES ${PROJECT_BINARY_DIR}/xdna_gemm.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
