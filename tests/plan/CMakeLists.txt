xdna_gemm_add_tests(plan)
target_link_libraries(plan_tests PRIVATE $<IF:$<TARGET_EXISTS:mbedcrypto>,mbedcrypto,MbedTLS::mbedcrypto>)

if(TARGET xdna-gemm)
  add_dependencies(plan_tests xdna-gemm)
  add_test(NAME "plan: the command line"
    COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:xdna-gemm> -P ${CMAKE_CURRENT_SOURCE_DIR}/command_test.cmake)
endif()
