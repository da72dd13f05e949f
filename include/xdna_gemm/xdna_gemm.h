/* The C interface, for C99 and later. No exception crosses it: a function that can fail returns a code, and
 * xdna_gemm_last_error() then gives the cause and the fix.
 *
 * Its ABI is stable within one soname. Structs that are passed by value never change. Those that begin with
 * `struct_bytes` grow at their end, by fields whose zero changes nothing, and work with older and newer
 * libraries alike. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "xdna_gemm/export.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What the functions return. */
enum {
  XDNA_GEMM_OK = 0,
  XDNA_GEMM_INVALID_ARGUMENT = 1,
  XDNA_GEMM_ILLEGAL_DESIGN = 2,
  XDNA_GEMM_BAD_FILE = 3,
  XDNA_GEMM_IO_ERROR = 4,
  XDNA_GEMM_UNSUPPORTED = 5,
  XDNA_GEMM_DEVICE_FAULT = 6,
  XDNA_GEMM_OUT_OF_MEMORY = 100,
  XDNA_GEMM_INTERNAL_ERROR = 101
};

/* The cause of this thread's latest error, valid until its next one. Empty if there has been none. */
XDNA_GEMM_API const char* xdna_gemm_last_error(void);

/* The loaded library's version, such as "0.1.0". */
XDNA_GEMM_API const char* xdna_gemm_version(void);

/* ---- Contexts. Any number of threads may use one at once. ---- */

typedef struct xdna_gemm_context xdna_gemm_context;

/* Options go by name, so that new ones break no binary: backend, manifest, family, threads, cpu_target,
 * npu_share, cache_bytes, design, device, format, rounding, tile, columns, b_layout, c_buffers and dataflow.
 * The values are the command line's. */
typedef struct xdna_gemm_option {
  const char* name;
  const char* value;
} xdna_gemm_option;

/* `options` may be NULL if `count` is 0. On failure, *context becomes NULL. */
XDNA_GEMM_API int xdna_gemm_context_create(const xdna_gemm_option* options, size_t count,
                                           xdna_gemm_context** context);

/* Like free(), it accepts NULL. */
XDNA_GEMM_API void xdna_gemm_context_destroy(xdna_gemm_context* context);

/* The context of xdna_gemm_sgemm, which lasts as long as the process. It is made at its first use, with the
 * bundle that the environment variable XDNA_GEMM_MANIFEST names, if any. */
XDNA_GEMM_API int xdna_gemm_default_context(const xdna_gemm_context** context);

/* What runs the products ("cpu", "exact", "sim" or "xrt"), and why. The text lasts as long as the context.
 * Both give NULL and an error text for a NULL context. */
XDNA_GEMM_API const char* xdna_gemm_context_backend(const xdna_gemm_context* context);
XDNA_GEMM_API const char* xdna_gemm_context_backend_reason(const xdna_gemm_context* context);

/* ---- Views. They own nothing, and their strides count elements. ---- */

enum { XDNA_GEMM_F32 = 0, XDNA_GEMM_BF16 = 1 };

/* Its strides may be zero or negative. */
typedef struct xdna_gemm_input {
  const void* data;
  int64_t rows, cols, row_stride, col_stride;
  int type; /* XDNA_GEMM_F32 or XDNA_GEMM_BF16 */
} xdna_gemm_input;

/* It may overlap neither itself nor another operand. */
typedef struct xdna_gemm_output {
  float* data;
  int64_t rows, cols, row_stride, col_stride;
} xdna_gemm_output;

/* These three view a row-major matrix with no gaps. */
static inline xdna_gemm_input xdna_gemm_input_f32(const float* data, int64_t rows, int64_t cols) {
  const xdna_gemm_input view = {data, rows, cols, cols, 1, XDNA_GEMM_F32};
  return view;
}

static inline xdna_gemm_input xdna_gemm_input_bf16(const uint16_t* data, int64_t rows, int64_t cols) {
  const xdna_gemm_input view = {data, rows, cols, cols, 1, XDNA_GEMM_BF16};
  return view;
}

static inline xdna_gemm_output xdna_gemm_output_f32(float* data, int64_t rows, int64_t cols) {
  const xdna_gemm_output view = {data, rows, cols, cols, 1};
  return view;
}

static inline xdna_gemm_input xdna_gemm_transposed(xdna_gemm_input x) {
  const xdna_gemm_input view = {x.data, x.cols, x.rows, x.col_stride, x.row_stride, x.type};
  return view;
}

/* ---- Products ---- */

enum {
  XDNA_GEMM_NO_ACTIVATION = 0,
  XDNA_GEMM_GELU = 1, /* GPT-2's tanh form */
  XDNA_GEMM_RELU = 2,
  XDNA_GEMM_SILU = 3,
  /* These multiply by the function's slope at pre_activation, which they only read. */
  XDNA_GEMM_GELU_BACKWARD = 4,
  XDNA_GEMM_RELU_BACKWARD = 5,
  XDNA_GEMM_SILU_BACKWARD = 6
};

/* Start from XDNA_GEMM_EPILOGUE_INIT, which changes nothing, and set the fields that you need. */
typedef struct xdna_gemm_epilogue {
  size_t struct_bytes; /* tells the library which fields the caller knows */
  float alpha;         /* with 0, A and B are not read */
  float beta;          /* with 0, C is not read */
  const float* bias;   /* one value for each column of C, or NULL */
  int activation;
  xdna_gemm_output pre_activation; /* keeps the activation's input for a backward pass; or all zeros */
} xdna_gemm_epilogue;

#define XDNA_GEMM_EPILOGUE_INIT \
  {sizeof(xdna_gemm_epilogue), 1.0F, 0.0F, NULL, XDNA_GEMM_NO_ACTIVATION, {NULL, 0, 0, 0, 0}}

/* C = activation(alpha A B + beta C + bias), or A B if `epilogue` is NULL. A and B are rounded to the
 * context's format, and sums are f32. Bad arguments are refused before anything is written. */
XDNA_GEMM_API int xdna_gemm_matmul(const xdna_gemm_context* context, xdna_gemm_input a, xdna_gemm_input b,
                                   xdna_gemm_output c, const xdna_gemm_epilogue* epilogue);

/* ---- Packed matrices: a snapshot, converted once for many products on one context. ---- */

typedef struct xdna_gemm_packed xdna_gemm_packed;

/* On failure, *packed becomes NULL. */
XDNA_GEMM_API int xdna_gemm_packed_create(const xdna_gemm_context* context, xdna_gemm_input b,
                                          xdna_gemm_packed** packed);

/* Another handle on the same snapshot, for products with its transpose. Each handle is destroyed by itself.
 */
XDNA_GEMM_API int xdna_gemm_packed_transposed(const xdna_gemm_packed* packed, xdna_gemm_packed** transposed);

/* Takes a new snapshot of the same size, in place. No product may be reading this one meanwhile. */
XDNA_GEMM_API int xdna_gemm_packed_refill(xdna_gemm_packed* packed, xdna_gemm_input b);

/* It accepts NULL, and may come before or after the context's end. */
XDNA_GEMM_API void xdna_gemm_packed_destroy(xdna_gemm_packed* packed);

/* Gives the same bits as xdna_gemm_matmul with B itself. */
XDNA_GEMM_API int xdna_gemm_matmul_packed(const xdna_gemm_context* context, xdna_gemm_input a,
                                          const xdna_gemm_packed* b, xdna_gemm_output c,
                                          const xdna_gemm_epilogue* epilogue);

/* ---- Kept matrices: the NPU holds on to what it converts of your own matrix, transposed or not. ---- */

typedef struct xdna_gemm_kept xdna_gemm_kept;

enum {
  XDNA_GEMM_CHANGES_ANNOUNCED = 0, /* you promise to call xdna_gemm_refresh after each change */
  XDNA_GEMM_CHANGES_UNANNOUNCED =
      1,                     /* a product that would use a copy first reads every byte of the matrix */
  XDNA_GEMM_CHANGES_NONE = 2 /* you promise that nothing writes it */
};

/* On failure, *kept becomes NULL. Destroy the handle before you free the matrix. */
XDNA_GEMM_API int xdna_gemm_kept_create(const xdna_gemm_context* context, xdna_gemm_input matrix, int changes,
                                        xdna_gemm_kept** kept);

/* It accepts NULL, and may come before or after the context's end. */
XDNA_GEMM_API void xdna_gemm_kept_destroy(xdna_gemm_kept* kept);

/* Announces a change to a part of a kept matrix. Threads may announce different parts at once. */
XDNA_GEMM_API int xdna_gemm_refresh(const xdna_gemm_context* context, xdna_gemm_input changed);

/* What the converted copies of packed and kept matrices take. The option cache_bytes limits it. */
XDNA_GEMM_API int xdna_gemm_context_cached_bytes(const xdna_gemm_context* context, size_t* bytes);

/* ---- Products in flight ---- */

typedef struct xdna_gemm_pending xdna_gemm_pending;

/* As xdna_gemm_matmul, but the NPU may still be at work on return. A and B are then the caller's again. C,
 * the bias and the pre-activation are the library's until xdna_gemm_wait. On failure, *pending becomes NULL.
 */
XDNA_GEMM_API int xdna_gemm_submit(const xdna_gemm_context* context, xdna_gemm_input a, xdna_gemm_input b,
                                   xdna_gemm_output c, const xdna_gemm_epilogue* epilogue,
                                   xdna_gemm_pending** pending);
XDNA_GEMM_API int xdna_gemm_submit_packed(const xdna_gemm_context* context, xdna_gemm_input a,
                                          const xdna_gemm_packed* b, xdna_gemm_output c,
                                          const xdna_gemm_epilogue* epilogue, xdna_gemm_pending** pending);

/* Returns the product's result, and frees the handle whatever that is. It accepts NULL. */
XDNA_GEMM_API int xdna_gemm_wait(xdna_gemm_pending* pending);

/* Calls work(0, data) to work(parts - 1, data), which take turns on the calling thread: wherever one would
 * wait for the NPU, the next goes on. out_of_phase.hpp has the rules. */
XDNA_GEMM_API int xdna_gemm_run_out_of_phase(int parts, void (*work)(int part, void* data), void* data);

/* ---- Batches: as xdna_gemm_matmul for each in turn, with one epilogue. All are checked before the first
 * runs. ---- */

/* `a`, `b` and `c` each hold `count` views. The epilogue may have no pre_activation. */
XDNA_GEMM_API int xdna_gemm_matmul_batch(const xdna_gemm_context* context, size_t count,
                                         const xdna_gemm_input* a, const xdna_gemm_input* b,
                                         const xdna_gemm_output* c, const xdna_gemm_epilogue* epilogue);

/* Each stride counts the elements from one matrix to the next. The pre_activation has C's. */
XDNA_GEMM_API int xdna_gemm_matmul_strided_batch(const xdna_gemm_context* context, int64_t count,
                                                 xdna_gemm_input a, int64_t a_stride, xdna_gemm_input b,
                                                 int64_t b_stride, xdna_gemm_output c, int64_t c_stride,
                                                 const xdna_gemm_epilogue* epilogue);

/* ---- Counters: what one side has done since the context was made ---- */

enum { XDNA_GEMM_CPU_SIDE = 0, XDNA_GEMM_NPU_SIDE = 1 };

typedef struct xdna_gemm_counters {
  size_t struct_bytes;
  int64_t products;
  double flops, staging_seconds, waiting_seconds, finishing_seconds, computing_seconds;
} xdna_gemm_counters;

#define XDNA_GEMM_COUNTERS_INIT {sizeof(xdna_gemm_counters), 0, 0, 0, 0, 0, 0}

XDNA_GEMM_API int xdna_gemm_context_counters(const xdna_gemm_context* context, int side,
                                             xdna_gemm_counters* counters);

/* ---- In place of cblas_sgemm ---- */

/* These have CBLAS's values, so CblasRowMajor, CblasTrans and the rest serve as well. */
enum { XDNA_GEMM_ROW_MAJOR = 101, XDNA_GEMM_COL_MAJOR = 102 };
enum { XDNA_GEMM_NO_TRANS = 111, XDNA_GEMM_TRANS = 112, XDNA_GEMM_CONJ_TRANS = 113 };

/* C = alpha op(A) op(B) + beta C, with cblas_sgemm's arguments, on the default context.
 *
 * Unlike cblas_sgemm, IT ROUNDS A AND B TO BF16, which has 8 significant bits. Sums are f32. */
XDNA_GEMM_API int xdna_gemm_sgemm(int layout, int trans_a, int trans_b, int m, int n, int k, float alpha,
                                  const float* a, int lda, const float* b, int ldb, float beta, float* c,
                                  int ldc);

#ifdef __cplusplus
}
#endif
