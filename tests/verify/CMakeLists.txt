xdna_gemm_add_tests(verify)
