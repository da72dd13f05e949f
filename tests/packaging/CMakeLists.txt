# `check` builds the consumer. This target only gives clang-tidy and editors its compile command.
add_library(packaging_consumer OBJECT EXCLUDE_FROM_ALL consumer/product.cpp)
xdna_gemm_configure(packaging_consumer)
target_link_libraries(packaging_consumer PRIVATE xdna_gemm::xdna_gemm)

add_executable(packaging_unload unload.cpp)
xdna_gemm_configure(packaging_unload)
target_compile_definitions(packaging_unload PRIVATE LIBRARY_FILE="$<TARGET_FILE:xdna_gemm>")
target_link_libraries(packaging_unload PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(packaging_unload xdna_gemm)
add_dependencies(tests packaging_unload)
add_test(NAME "packaging: the library's code outlives dlclose" COMMAND packaging_unload)
