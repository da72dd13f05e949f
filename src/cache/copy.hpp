// One block of a held matrix in one backend's form, and which of its bands are current.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "src/cache/block.hpp"

namespace xdna_gemm::detail {

// What a backend makes of a block.
class Converted {
 public:
  virtual ~Converted() = default;

  // Returns when no launch reads it.
  virtual void await_readers() {}

  // `part` lies at (row, col) of the view that this was made for. It spans that view one way, and is cut at
  // multiples of Copy::band_rows the other way. Threads may convert different parts at once.
  virtual void convert(InputView part, Index row, Index col) = 0;
};

// What a copy does about a change that nobody announced.
enum class Vigilance { trusts, converts_again, throws };

class Copy {
 public:
  // Transposed, this many rows fill whole cache lines of bf16.
  static constexpr Index band_rows = 64;

  // `matrix` has contiguous rows. Without `converted`, the copy only watches for changes.
  Copy(InputView matrix, const Block& block, std::unique_ptr<Converted> converted, Vigilance vigilance,
       int threads);

  Converted* converted() const { return converted_.get(); }

  void mark_stale(const Block& changed);

  // Converts the bands that lie wholly in `changed`. Other threads may still be writing the rest.
  void convert_within(const Block& changed);

  // Makes all of it current.
  void update();

 private:
  struct Band {
    std::atomic<bool> stale = true;
    std::uint64_t digest = 0;  // of the source, unless the copy trusts
  };

  InputView source_of(Range bands) const;
  void find_changes(Range bands);
  void convert_stale(Range bands);

  const Block block_;
  const InputView source_;
  const std::unique_ptr<Converted> converted_;
  const Vigilance vigilance_;
  const int threads_;
  std::vector<Band> bands_;
  std::mutex updating_;
};

}  // namespace xdna_gemm::detail
