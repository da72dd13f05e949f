#include "bench/blas.hpp"

#include <dlfcn.h>

#include <cstdlib>
#include <stdexcept>
#include <string_view>

namespace xdna_gemm::bench {
namespace {

// OpenBLAS reads its settings as it loads, so it is loaded only once they are set.
template <class Function>
Function* from_openblas(const char* name) {
  setenv("OPENBLAS_CORETYPE", "Haswell", 1);
  setenv("OPENBLAS_THREAD_TIMEOUT", "20", 1);  // its idle threads spin for 2^20 cycles, not into our turn
  void* const openblas = dlopen("libopenblas.so.0", RTLD_NOW);
  if (openblas == nullptr) throw std::runtime_error(std::string(dlerror()) + ": install OpenBLAS");
  return reinterpret_cast<Function*>(dlsym(openblas, name));
}

// As in cblas.h.
enum class Order { row_major = 101 };
enum class Transpose { no = 111, yes = 112 };
using Sgemm = void(Order, Transpose a, Transpose b, int m, int n, int k, float alpha, const float* a_data,
                   int lda, const float* b_data, int ldb, float beta, float* c_data, int ldc);

// A matrix of one row or column may have both strides 1.
Transpose transpose_of(MatrixView<const float> view) {
  return view.col_stride == 1 && view.row_stride >= view.cols ? Transpose::no : Transpose::yes;
}

int leading(MatrixView<const float> view) {
  return static_cast<int>(std::max(view.row_stride, view.col_stride));
}

Contender calling(Sgemm* sgemm) {
  return [sgemm](const Call& call) -> Task {
    return [=] {
      sgemm(Order::row_major, transpose_of(call.a), transpose_of(call.b), static_cast<int>(call.c.rows),
            static_cast<int>(call.c.cols), static_cast<int>(call.a.cols), 1, call.a.data, leading(call.a),
            call.b.data, leading(call.b), call.accumulates ? 1 : 0, call.c.data, leading(call.c));
    };
  };
}

}  // namespace

Contender openblas_on_avx2(int threads) {
  if (from_openblas<char*()>("openblas_get_corename")() != std::string_view("Haswell")) {
    throw std::runtime_error("this OpenBLAS cannot be held to AVX2: use one built with DYNAMIC_ARCH");
  }
  from_openblas<void(int)>("openblas_set_num_threads")(threads);
  return calling(from_openblas<Sgemm>("cblas_sgemm"));
}

std::optional<Contender> mkl(int threads) {
  setenv("MKL_THREADING_LAYER", "GNU", 1);  // so that it shares our team, and no second one spins
  if (Context().cpu_target() == "AVX2") setenv("MKL_ENABLE_INSTRUCTIONS", "AVX2", 1);
  const char* const named = std::getenv("XDNA_GEMM_BENCH_MKL");
  void* const library = dlopen(named != nullptr ? named : "libmkl_rt.so", RTLD_NOW);
  if (library == nullptr) return std::nullopt;
  reinterpret_cast<void (*)(int)>(dlsym(library, "MKL_Set_Num_Threads"))(threads);
  return calling(reinterpret_cast<Sgemm*>(dlsym(library, "cblas_sgemm")));
}

}  // namespace xdna_gemm::bench
