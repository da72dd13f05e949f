// The library's front door.
//
//   xdna_gemm::Context npu;
//   npu.gemm(x, w.transposed(), y, {.bias = bias});
//   npu.gemm(dy.transposed(), x, dw, {.beta = 1});
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "xdna_gemm/design.hpp"
#include "xdna_gemm/epilogue.hpp"
#include "xdna_gemm/error.hpp"
#include "xdna_gemm/export.h"
#include "xdna_gemm/matrix.hpp"
#include "xdna_gemm/sharing.hpp"

namespace xdna_gemm {

namespace detail {
class Engine;
class InFlight;
class Snapshot;
}  // namespace detail

enum class Backend {
  cpu,        // Highway and OpenMP; it reads only the design's format and rounding
  exact,      // the bits of the NPU's own arithmetic
  sim,        // the same bits, by interpreting the plan's instruction streams
  xrt,        // the NPU, with a built manifest; it never falls back
  automatic,  // "auto": xrt if the context can be made with it, and otherwise cpu
};

XDNA_GEMM_API std::string_view to_string(Backend backend);
XDNA_GEMM_API Backend parse_backend(std::string_view name);

inline constexpr int max_threads = 1024;

struct ContextOptions {
  std::optional<Backend> backend = {};  // by default cpu, or automatic if there is a manifest
  std::filesystem::path manifest = {};  // a file or its folder; its designs replace `design`
  std::string family = {};              // the manifest's families to use, with commas between; see family.hpp
  Design design = {};
  int threads = 0;              // 0 is OMP_NUM_THREADS, or else one for each physical core
  std::string cpu_target = {};  // one of cpu_targets(); if empty, XDNA_GEMM_CPU_TARGET or else the best
  std::optional<double> npu_share = {};  // of C's columns: 0 to 1, or automatic_share; by default all

  // The most for converted copies of packed and kept matrices; by default a quarter of the memory. Past it,
  // products convert as they go, with the same results.
  std::optional<std::size_t> cache_bytes = {};
};

// The instruction sets that this build holds and this CPU runs, best first, such as "AVX3_ZEN4" and "AVX2".
XDNA_GEMM_API std::vector<std::string> cpu_targets();

XDNA_GEMM_API std::string_view version();

struct FamilyUse {
  std::string name;
  Index products = 0;
  bool latest = false;  // it ran the latest of them
};

// A snapshot of a matrix, for use with the context that made it. Copies of this handle share the snapshot.
class XDNA_GEMM_API PackedMatrix {
 public:
  Index rows() const { return view().rows(); }
  Index cols() const { return view().cols(); }

  PackedMatrix transposed() const {
    PackedMatrix turned = *this;
    turned.transposed_ = !transposed_;
    return turned;
  }

  // The values, in bf16 unless the context's format is f32. A product may read any block of it, as A or B.
  InputView view() const;

  // Takes a new snapshot of the same size, in place. No product may be reading this one meanwhile.
  void refill(InputView b);

 private:
  friend class Context;
  std::shared_ptr<detail::Snapshot> snapshot_;
  bool transposed_ = false;
};

// How a context learns that a kept matrix has changed. It sees what the library itself writes in any case.
enum class Changes {
  announced,    // the caller promises to call Context::refresh(); exact and sim throw if that is forgotten
  unannounced,  // a product that would use a copy first reads every byte of the matrix
  none,         // nothing writes it, so it serves as a PackedMatrix does, without the snapshot
};

// While it lives, its context may hold converted copies of a matrix that the caller owns.
class XDNA_GEMM_API KeptMatrix {
 public:
  KeptMatrix() = default;

 private:
  friend class Context;
  std::shared_ptr<void> held_;
};

// A C that is rounded to bf16 after the epilogue, as the next product would round it.
struct Bf16Output {
  Bf16Output(MatrixView<Bf16> c) : view(c) {}
  Bf16Output(Matrix<Bf16>& c) : view(c) {}

  MatrixView<Bf16> view;
};

// A product that may still be running. For one thread at a time.
class XDNA_GEMM_API Pending {
 public:
  Pending();
  Pending(Pending&& other) noexcept;
  Pending& operator=(Pending&& other) noexcept;
  ~Pending();  // waits, and leaves any fault for the context's next call to throw

  // Returns when C is complete, or throws the fault that left it incomplete. A second call does nothing.
  void wait();

 private:
  friend class Context;
  Pending(std::shared_ptr<detail::Engine> engine, std::shared_ptr<detail::InFlight> product);

  std::shared_ptr<detail::Engine> engine_;
  std::shared_ptr<detail::InFlight> product_;
};

struct BatchItem {
  InputView a;
  InputView b;
  MatrixView<float> c;
  Epilogue epilogue = {};
};

// Elements from one product's matrix to the next one's. An input's may be 0, to share it.
struct BatchStrides {
  Index a = 0;
  Index b = 0;
  Index c = 0;  // also for the epilogue's pre_activation
};

// Any number of threads may use a context at once. Copies share its backend and its packed matrices.
class XDNA_GEMM_API Context {
 public:
  Context();
  explicit Context(const ContextOptions& options);

  // C = activation(alpha A B + beta C + bias). Throws before it writes anything if the shapes disagree or
  // an output overlaps another operand.
  void gemm(InputView a, InputView b, MatrixView<float> c, const Epilogue& epilogue = {}) const;
  void gemm(InputView a, const PackedMatrix& b, MatrixView<float> c, const Epilogue& epilogue = {}) const;
  void gemm(InputView a, InputView b, Bf16Output c, const Epilogue& epilogue = {}) const;
  void gemm(InputView a, const PackedMatrix& b, Bf16Output c, const Epilogue& epilogue = {}) const;

  // As gemm(), but the NPU may still be at work on return. A and B are then the caller's again. C, the bias
  // and the pre-activation are the library's until wait(), except to this context's later products, which
  // wait if they must.
  [[nodiscard]] Pending submit(InputView a, InputView b, MatrixView<float> c,
                               const Epilogue& epilogue = {}) const;
  [[nodiscard]] Pending submit(InputView a, const PackedMatrix& b, MatrixView<float> c,
                               const Epilogue& epilogue = {}) const;
  [[nodiscard]] Pending submit(InputView a, InputView b, Bf16Output c, const Epilogue& epilogue = {}) const;
  [[nodiscard]] Pending submit(InputView a, const PackedMatrix& b, Bf16Output c,
                               const Epilogue& epilogue = {}) const;

  // As a gemm() for each in turn, but all are checked before the first runs, and several are in flight at
  // once.
  void gemm_batch(std::span<const BatchItem> items) const;
  void gemm_batch(const BatchItem& first, Index count, BatchStrides strides) const;

  // The two ways to have a matrix converted once for many products, which give the same bits as without. Each
  // serves the matrix, its transpose and its blocks.
  //
  // pack() takes a snapshot, so the matrix may then be changed or freed. keep() borrows it: the NPU holds on
  // to what it converts, and the CPU reads it where it lies.
  PackedMatrix pack(InputView b) const;
  [[nodiscard]] KeptMatrix keep(InputView matrix, Changes changes = Changes::announced) const;

  // Announces a change to a part of a kept matrix. Threads may announce different parts at once.
  void refresh(InputView changed) const;

  // The converted copies, which ContextOptions::cache_bytes limits. They are made again when they are needed.
  std::size_t cached_bytes() const;
  void clear_cache() const;

  Backend backend() const;  // the one that runs, so never `automatic`
  std::string_view backend_reason() const;

  // Those of the manifest's families that have run a product. Only sim and xrt keep count.
  std::vector<FamilyUse> families_used() const;

  // What automatic_share has chosen so far. A new context that keeps them gives the same bits.
  std::vector<ShareChoice> share_choices() const;
  void keep_share_choices(std::span<const ShareChoice> choices) const;

  std::optional<double> npu_share() const;  // none unless products are shared
  Counters counters() const;

  const Design& design() const;
  int threads() const;
  std::string_view cpu_target() const;

  // The working memory that the context keeps between calls, apart from snapshots and the cache.
  std::size_t scratch_bytes() const;

 private:
  friend class detail::Engine;
  Context(std::shared_ptr<detail::Engine> engine, std::nullptr_t /*not an option*/)
      : engine_(std::move(engine)) {}

  InputView own_view(const PackedMatrix& b) const;

  std::shared_ptr<detail::Engine> engine_;
};

}  // namespace xdna_gemm
