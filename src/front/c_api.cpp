#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>
#include <span>

#include "support/fail.hpp"
#include "support/number.hpp"
#include "xdna_gemm/context.hpp"
#include "xdna_gemm/named_options.hpp"
#include "xdna_gemm/out_of_phase.hpp"
#include "xdna_gemm/xdna_gemm.h"

struct xdna_gemm_context {
  explicit xdna_gemm_context(const xdna_gemm::ContextOptions& options) : context(options) {}

  xdna_gemm::Context context;
  // Copies, since C needs a final zero that a string_view does not promise.
  std::string backend{to_string(context.backend())};
  std::string reason{context.backend_reason()};
};

struct xdna_gemm_packed {
  xdna_gemm::PackedMatrix matrix;
};

struct xdna_gemm_kept {
  xdna_gemm::KeptMatrix matrix;
};

struct xdna_gemm_pending {
  xdna_gemm::Pending product;
};

namespace xdna_gemm::c_api {
namespace {

// Not a std::string, since one of the errors to report is that there is no memory.
thread_local std::array<char, 2048> last_error{};

int report(int code, const char* message) noexcept {
  std::snprintf(last_error.data(), last_error.size(), "%s", message);
  return code;
}

template <class Call>
int guarded(const Call& call) noexcept {
  try {
    call();
    return XDNA_GEMM_OK;
  } catch (const Error& error) {
    return report(static_cast<int>(error.code()), error.what());
  } catch (const std::bad_alloc&) {
    return report(XDNA_GEMM_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return report(XDNA_GEMM_INTERNAL_ERROR, error.what());
  } catch (...) {
    return report(XDNA_GEMM_INTERNAL_ERROR, "an exception of an unknown type was thrown");
  }
}

template <class T>
T* required(T* pointer, std::string_view name) {
  if (pointer == nullptr) fail(ErrorCode::invalid_argument, "{} must not be NULL", name);
  return pointer;
}

template <class Number = int>
Number whole_number(std::string_view name, std::string_view text) {
  try {
    return parse_number<Number>(text);
  } catch (const Error& error) {
    fail(error.code(), "the option {}: {}", name, error.what());
  }
}

void set_option(ContextFlags& flags, std::string_view name, std::string_view value) {
  std::string known;
  const auto matches = [&](std::string_view candidate) {
    known += fmt::format("{}{}", known.empty() ? "" : ", ", candidate);
    return candidate == name;
  };
  const auto text = [&](std::string_view candidate, auto& field) {
    if (!matches(candidate)) return false;
    field = value;
    return true;
  };
  const auto number = [&](std::string_view candidate, auto& field) {
    if (!matches(candidate)) return false;
    field = whole_number(name, value);
    return true;
  };
  const auto bytes = [&](std::string_view candidate, auto& field) {
    if (!matches(candidate)) return false;
    field = whole_number<std::size_t>(name, value);
    return true;
  };
  const auto of_design = [&](const DesignOption& option) {
    if (!matches(option.name)) return false;
    flags.design.given[std::string(name)] = value;
    return true;
  };
  const bool found = text("backend", flags.backend) || text("manifest", flags.manifest) ||
                     text("family", flags.family) || number("threads", flags.threads) ||
                     text("cpu_target", flags.cpu_target) || text("npu_share", flags.npu_share) ||
                     bytes("cache_bytes", flags.cache_bytes) || text("design", flags.design.name) ||
                     std::ranges::any_of(design_options(), of_design);
  if (!found) fail(ErrorCode::invalid_argument, "there is no option '{}': use one of {}", name, known);
}

ContextOptions context_options(const xdna_gemm_option* options, std::size_t count) {
  ContextFlags flags;
  for (size_t i = 0; i < count; ++i) {
    const xdna_gemm_option& option = required(options, "the options")[i];
    const char* const name = required(option.name, "an option's name");
    set_option(flags, name, required(option.value, fmt::format("the value of the option {}", name)));
  }
  return flags.options();
}

template <class T, class View>
MatrixView<T> typed_view(const View& view) {
  return {static_cast<T*>(view.data), view.rows, view.cols, view.row_stride, view.col_stride};
}

InputView input_view(std::string_view name, const xdna_gemm_input& view) {
  if (view.type == XDNA_GEMM_F32) return typed_view<const float>(view);
  if (view.type == XDNA_GEMM_BF16) return typed_view<const Bf16>(view);
  fail(ErrorCode::invalid_argument, "{}'s type is {}: use XDNA_GEMM_F32 or XDNA_GEMM_BF16", name, view.type);
}

// A struct that starts with `struct_bytes` grows only at its end, by fields whose zero changes nothing. So a
// caller's may be shorter than ours, down to `first_bytes`, or longer if it uses none of the newer fields.
template <class Struct>
Struct as_we_know_it(const Struct& given, std::string_view name, std::size_t first_bytes) {
  constexpr std::size_t most_bytes = 4096;
  const std::size_t bytes = given.struct_bytes;
  if (bytes < first_bytes || bytes > most_bytes) {
    fail(ErrorCode::invalid_argument, "the {}'s struct_bytes is {}, not {}: start from its _INIT macro", name,
         bytes, sizeof given);
  }
  const std::span whole(reinterpret_cast<const std::byte*>(&given), bytes);
  const std::size_t known_bytes = std::min(bytes, sizeof given);
  if (std::ranges::any_of(whole.subspan(known_bytes), [](std::byte byte) { return byte != std::byte{}; })) {
    fail(ErrorCode::unsupported,
         "the {} sets a field that this library, {}, lacks: use one as new as the header", name, version());
  }
  Struct known{};
  std::memcpy(&known, whole.data(), known_bytes);
  return known;
}

Epilogue epilogue_for(const xdna_gemm_output& c, const xdna_gemm_epilogue* callers) {
  if (callers == nullptr) return {};
  constexpr std::size_t first_bytes = offsetof(xdna_gemm_epilogue, pre_activation) + sizeof(xdna_gemm_output);
  const xdna_gemm_epilogue given = as_we_know_it(*callers, "epilogue", first_bytes);
  static_assert(static_cast<int>(Activation::silu_backward) == XDNA_GEMM_SILU_BACKWARD);
  return {.alpha = given.alpha,
          .beta = given.beta,
          .bias = {given.bias, given.bias == nullptr ? 0 : checked_element_count(1, c.cols)},
          .activation = static_cast<Activation>(given.activation),
          .pre_activation = typed_view<float>(given.pre_activation)};
}

template <class GetB>
int submit(const xdna_gemm_context* context, const xdna_gemm_input& a, const GetB& get_b,
           const xdna_gemm_output& c, const xdna_gemm_epilogue* epilogue, xdna_gemm_pending** pending) {
  return guarded([&] {
    *required(pending, "the place for the handle") = nullptr;
    const auto& npu = required(context, "the context")->context;
    *pending = new xdna_gemm_pending{
        npu.submit(input_view("A", a), get_b(), typed_view<float>(c), epilogue_for(c, epilogue))};
  });
}

BatchItem batch_item(const xdna_gemm_input& a, const xdna_gemm_input& b, const xdna_gemm_output& c,
                     const xdna_gemm_epilogue* epilogue) {
  return {input_view("A", a), input_view("B", b), typed_view<float>(c), epilogue_for(c, epilogue)};
}

// The view of op(X), which is rows x cols.
template <class T>
MatrixView<T> blas_view(char name, int layout, int transpose, T* data, int rows, int cols, int leading) {
  if (layout != XDNA_GEMM_ROW_MAJOR && layout != XDNA_GEMM_COL_MAJOR) {
    fail(ErrorCode::invalid_argument, "the layout is {}: use XDNA_GEMM_ROW_MAJOR or XDNA_GEMM_COL_MAJOR",
         layout);
  }
  if (transpose < XDNA_GEMM_NO_TRANS || transpose > XDNA_GEMM_CONJ_TRANS) {
    fail(ErrorCode::invalid_argument, "trans_{} is {}: use XDNA_GEMM_NO_TRANS or XDNA_GEMM_TRANS", name,
         transpose);
  }
  checked_element_count(rows, cols);
  const bool by_rows = (layout == XDNA_GEMM_ROW_MAJOR) == (transpose == XDNA_GEMM_NO_TRANS);
  const int least = std::max(1, by_rows ? cols : rows);
  if (leading < least) {
    fail(ErrorCode::invalid_argument, "ld{} is {} but must be at least {}", name, leading, least);
  }
  return by_rows ? MatrixView<T>{data, rows, cols, leading, 1} : MatrixView<T>{data, rows, cols, 1, leading};
}

const xdna_gemm_context* make_default_context() {
  const char* const manifest = std::getenv("XDNA_GEMM_MANIFEST");  // NOLINT(concurrency-mt-unsafe)
  if (manifest == nullptr || *manifest == '\0') return new xdna_gemm_context({});
  try {
    return new xdna_gemm_context({.manifest = manifest});
  } catch (const Error& error) {
    fail(error.code(), "with XDNA_GEMM_MANIFEST set: {}", error.what());
  }
}

const xdna_gemm_context& default_context() {
  // Never destroyed: other threads and exit handlers may still be calling.
  static const xdna_gemm_context* const context = make_default_context();
  return *context;
}

const char* text_of(const xdna_gemm_context* context, std::string xdna_gemm_context::* field) {
  const char* text = nullptr;
  guarded([&] { text = (required(context, "the context")->*field).c_str(); });
  return text;
}

}  // namespace
}  // namespace xdna_gemm::c_api

using namespace xdna_gemm::c_api;

const char* xdna_gemm_last_error(void) { return last_error.data(); }
const char* xdna_gemm_version(void) { return XDNA_GEMM_VERSION; }

int xdna_gemm_context_create(const xdna_gemm_option* options, size_t count, xdna_gemm_context** context) {
  return guarded([&] {
    *required(context, "the place for the context") = nullptr;
    *context = new xdna_gemm_context(context_options(options, count));
  });
}

void xdna_gemm_context_destroy(xdna_gemm_context* context) { delete context; }

int xdna_gemm_default_context(const xdna_gemm_context** context) {
  return guarded([&] {
    *required(context, "the place for the context") = nullptr;
    *context = &default_context();
  });
}

const char* xdna_gemm_context_backend(const xdna_gemm_context* context) {
  return text_of(context, &xdna_gemm_context::backend);
}

const char* xdna_gemm_context_backend_reason(const xdna_gemm_context* context) {
  return text_of(context, &xdna_gemm_context::reason);
}

int xdna_gemm_matmul(const xdna_gemm_context* context, xdna_gemm_input a, xdna_gemm_input b,
                     xdna_gemm_output c, const xdna_gemm_epilogue* epilogue) {
  return guarded([&] {
    const auto& npu = required(context, "the context")->context;
    npu.gemm(input_view("A", a), input_view("B", b), typed_view<float>(c), epilogue_for(c, epilogue));
  });
}

int xdna_gemm_packed_create(const xdna_gemm_context* context, xdna_gemm_input b, xdna_gemm_packed** packed) {
  return guarded([&] {
    *required(packed, "the place for the packed matrix") = nullptr;
    *packed = new xdna_gemm_packed{required(context, "the context")->context.pack(input_view("B", b))};
  });
}

int xdna_gemm_packed_transposed(const xdna_gemm_packed* packed, xdna_gemm_packed** transposed) {
  return guarded([&] {
    *required(transposed, "the place for the transpose") = nullptr;
    *transposed = new xdna_gemm_packed{required(packed, "the packed matrix")->matrix.transposed()};
  });
}

int xdna_gemm_packed_refill(xdna_gemm_packed* packed, xdna_gemm_input b) {
  return guarded([&] { required(packed, "the packed matrix")->matrix.refill(input_view("B", b)); });
}

void xdna_gemm_packed_destroy(xdna_gemm_packed* packed) { delete packed; }

int xdna_gemm_matmul_packed(const xdna_gemm_context* context, xdna_gemm_input a, const xdna_gemm_packed* b,
                            xdna_gemm_output c, const xdna_gemm_epilogue* epilogue) {
  return guarded([&] {
    const auto& npu = required(context, "the context")->context;
    npu.gemm(input_view("A", a), required(b, "the packed matrix")->matrix, typed_view<float>(c),
             epilogue_for(c, epilogue));
  });
}

int xdna_gemm_kept_create(const xdna_gemm_context* context, xdna_gemm_input matrix, int changes,
                          xdna_gemm_kept** kept) {
  static_assert(static_cast<int>(xdna_gemm::Changes::unannounced) == XDNA_GEMM_CHANGES_UNANNOUNCED);
  static_assert(static_cast<int>(xdna_gemm::Changes::none) == XDNA_GEMM_CHANGES_NONE);
  return guarded([&] {
    *required(kept, "the place for the kept matrix") = nullptr;
    const auto& npu = required(context, "the context")->context;
    *kept = new xdna_gemm_kept{
        npu.keep(input_view("the matrix", matrix), static_cast<xdna_gemm::Changes>(changes))};
  });
}

void xdna_gemm_kept_destroy(xdna_gemm_kept* kept) { delete kept; }

int xdna_gemm_refresh(const xdna_gemm_context* context, xdna_gemm_input changed) {
  return guarded(
      [&] { required(context, "the context")->context.refresh(input_view("the matrix", changed)); });
}

int xdna_gemm_context_cached_bytes(const xdna_gemm_context* context, size_t* bytes) {
  return guarded([&] {
    *required(bytes, "the place for the count") = required(context, "the context")->context.cached_bytes();
  });
}

int xdna_gemm_submit(const xdna_gemm_context* context, xdna_gemm_input a, xdna_gemm_input b,
                     xdna_gemm_output c, const xdna_gemm_epilogue* epilogue, xdna_gemm_pending** pending) {
  return submit(context, a, [&] { return input_view("B", b); }, c, epilogue, pending);
}

int xdna_gemm_submit_packed(const xdna_gemm_context* context, xdna_gemm_input a, const xdna_gemm_packed* b,
                            xdna_gemm_output c, const xdna_gemm_epilogue* epilogue,
                            xdna_gemm_pending** pending) {
  const auto packed = [&]() -> const auto& { return required(b, "the packed matrix")->matrix; };
  return submit(context, a, packed, c, epilogue, pending);
}

int xdna_gemm_wait(xdna_gemm_pending* pending) {
  const std::unique_ptr<xdna_gemm_pending> owned(pending);
  return guarded([&] {
    if (owned) owned->product.wait();
  });
}

int xdna_gemm_run_out_of_phase(int parts, void (*work)(int part, void* data), void* data) {
  return guarded([&] {
    required(work, "work");
    xdna_gemm::run_out_of_phase(parts, [&](int part) { work(part, data); });
  });
}

int xdna_gemm_matmul_batch(const xdna_gemm_context* context, size_t count, const xdna_gemm_input* a,
                           const xdna_gemm_input* b, const xdna_gemm_output* c,
                           const xdna_gemm_epilogue* epilogue) {
  return guarded([&] {
    std::vector<xdna_gemm::BatchItem> items;
    for (size_t i = 0; i < count; ++i) {
      items.push_back(batch_item(required(a, "A")[i], required(b, "B")[i], required(c, "C")[i], epilogue));
      if (items.back().epilogue.pre_activation.data != nullptr)
        xdna_gemm::fail(xdna_gemm::ErrorCode::invalid_argument,
                        "a batch cannot share one pre_activation: use the strided form");
    }
    required(context, "the context")->context.gemm_batch(items);
  });
}

int xdna_gemm_matmul_strided_batch(const xdna_gemm_context* context, int64_t count, xdna_gemm_input a,
                                   int64_t a_stride, xdna_gemm_input b, int64_t b_stride, xdna_gemm_output c,
                                   int64_t c_stride, const xdna_gemm_epilogue* epilogue) {
  return guarded([&] {
    required(context, "the context")
        ->context.gemm_batch(batch_item(a, b, c, epilogue), count, {a_stride, b_stride, c_stride});
  });
}

int xdna_gemm_context_counters(const xdna_gemm_context* context, int side, xdna_gemm_counters* counters) {
  return guarded([&] {
    constexpr size_t first_bytes = offsetof(xdna_gemm_counters, computing_seconds) + sizeof(double);
    const size_t bytes =
        as_we_know_it(*required(counters, "the counters"), "counters", first_bytes).struct_bytes;
    if (side != XDNA_GEMM_CPU_SIDE && side != XDNA_GEMM_NPU_SIDE)
      xdna_gemm::fail(xdna_gemm::ErrorCode::invalid_argument,
                      "the side is {}: use XDNA_GEMM_CPU_SIDE or XDNA_GEMM_NPU_SIDE", side);
    const auto [cpu, npu] = required(context, "the context")->context.counters();
    const xdna_gemm::SideCounters& own = side == XDNA_GEMM_CPU_SIDE ? cpu : npu;
    const xdna_gemm_counters all{bytes,
                                 own.products,
                                 own.flops,
                                 own.staging_seconds,
                                 own.waiting_seconds,
                                 own.finishing_seconds,
                                 own.computing_seconds};
    std::memcpy(counters, &all, std::min(bytes, sizeof all));
  });
}

int xdna_gemm_sgemm(int layout, int trans_a, int trans_b, int m, int n, int k, float alpha, const float* a,
                    int lda, const float* b, int ldb, float beta, float* c, int ldc) {
  return guarded([&] {
    default_context().context.gemm(
        blas_view('a', layout, trans_a, a, m, k, lda), blas_view('b', layout, trans_b, b, k, n, ldb),
        blas_view('c', layout, XDNA_GEMM_NO_TRANS, c, m, n, ldc), {.alpha = alpha, .beta = beta});
  });
}
