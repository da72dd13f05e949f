/* The names that the documentation's snippets take for granted. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <xdna_gemm/xdna_gemm.h>

#ifdef __cplusplus

#include <array>
#include <cstdio>
#include <iostream>
#include <span>
#include <vector>
#include <xdna_gemm/context.hpp>

extern xdna_gemm::Context npu;
extern xdna_gemm::Matrix<float> x, w, y, dx, dw, dy;
extern xdna_gemm::MatrixView<float> band_of_w;
extern std::vector<float> bias;
extern std::vector<xdna_gemm::Bf16> a, b;
extern std::vector<float> c;

#else

extern xdna_gemm_context* npu;
extern float *x, *w, *y, *dx, *dw, *dy, *bias;
extern int m, n, k;

#endif
