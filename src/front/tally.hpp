// A side's counters, for any number of threads at once.
#pragma once

#include <atomic>
#include <chrono>

#include "xdna_gemm/sharing.hpp"

namespace xdna_gemm::detail {

struct Tally {
  void count(Shape product) {
    ++products;
    flops += product.flops();
  }

  void count(Shape product, Shape padded) {
    count(product);
    padding_flops += padded.flops() - product.flops();
  }

  SideCounters read() const { return {products, flops, staging, waiting, finishing, computing}; }

  std::atomic<Index> products = 0;
  std::atomic<double> flops = 0;
  std::atomic<double> padding_flops = 0;
  std::atomic<double> staging = 0;  // seconds, as are the rest
  std::atomic<double> waiting = 0;
  std::atomic<double> finishing = 0;
  std::atomic<double> computing = 0;
};

// Adds its own lifetime to a total.
class Charge {
 public:
  explicit Charge(std::atomic<double>& seconds) : seconds_(seconds) {}
  Charge(const Charge&) = delete;
  Charge& operator=(const Charge&) = delete;
  ~Charge() { seconds_ += std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }

 private:
  std::atomic<double>& seconds_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

inline SideCounters since(const SideCounters& before, const SideCounters& now) {
  return {now.products - before.products,
          now.flops - before.flops,
          now.staging_seconds - before.staging_seconds,
          now.waiting_seconds - before.waiting_seconds,
          now.finishing_seconds - before.finishing_seconds,
          now.computing_seconds - before.computing_seconds};
}

}  // namespace xdna_gemm::detail
