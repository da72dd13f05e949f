// A seeded sequence of submitted, batched, packed and kept products, some of which read or add to earlier
// results, held against blocking calls on `exact` and `cpu`.
#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <deque>

#include "tests/support/matrices.hpp"
#include "xdna_gemm/context.hpp"

namespace xdna_gemm::test {

class RandomProgram {
 public:
  // The NPU must take `npu_columns` of `size`, in matrices that are all size x size.
  RandomProgram(Context context, Index size, Index npu_columns, Random& random)
      : context_(std::move(context)), size_(size), npu_columns_(npu_columns), random_(random) {
    for (int i = 0; i < 5; ++i) expected_.push_back(results_.emplace_back(gaussian(random, size, size)));
  }

  // Returns the number of elements that differ.
  Index run(int steps) {
    std::vector<Pending> in_flight;
    Matrix<float> weights = gaussian(random_, size_, size_);
    PackedMatrix packed = context_.pack(weights);
    // Its blocks serve as either operand, and either way round.
    Matrix<float> parent = gaussian(random_, size_ + 1, size_ + 3);
    const KeptMatrix kept = context_.keep(parent);
    for (int step = 0; step < steps; ++step) {
      const Index to = uniform(random_, 0, 4);
      const Index from = (to + uniform(random_, 1, 4)) % 5;
      const Epilogue epilogue{.alpha = 0.0625, .beta = 0.5, .bias = bias_.values()};
      Matrix<float> fresh = gaussian(random_, size_, size_);
      const Index kind = uniform(random_, 0, 11);
      if (kind == 0) {
        in_flight.push_back(context_.submit(results_[from], fresh, results_[to], epilogue));
        expect(expected_[from], fresh, to, epilogue);
      } else if (kind == 1) {
        context_.gemm_batch(std::vector<BatchItem>{{fresh, weights, results_[from], epilogue},
                                                   {results_[from], fresh, results_[to], epilogue}});
        expect(fresh, weights, from, epilogue);
        expect(expected_[from], fresh, to, epilogue);
      } else if (kind <= 4) {
        if (kind == 2) packed.refill(weights = gaussian(random_, size_, size_));
        in_flight.push_back(context_.submit(fresh, packed, results_[to], epilogue));
        expect(fresh, weights, to, epilogue);
      } else if (kind >= 7) {
        if (kind >= 9) change_some_of(parent);
        const InputView block = parent.view().block(uniform(random_, 0, 1), 2, size_, size_);
        const InputView b = kind % 2 == 0 ? block : block.transposed();
        const InputView a = kind == 7 ? block : InputView(fresh);
        in_flight.push_back(context_.submit(a, b, results_[to], epilogue));
        expect(a, b, to, epilogue);
      } else {
        in_flight.push_back(context_.submit(fresh.transposed(), weights, results_[to], epilogue));
        expect(fresh.transposed(), weights, to, epilogue);
      }
      std::ranges::fill(fresh.values(), 1e9F);  // the inputs are ours again
    }
    std::ranges::shuffle(in_flight, random_);
    for (Pending& pending : in_flight) pending.wait();
    Index differences = 0;
    for (std::size_t i = 0; i < results_.size(); ++i)
      differences += count_differences(results_[i], expected_[i]);
    return differences;
  }

 private:
  void change_some_of(Matrix<float>& kept) {
    const Index height = uniform(random_, 1, size_);
    const Index width = uniform(random_, 1, size_);
    const MatrixView<float> part = kept.view().block(uniform(random_, 0, kept.rows() - height),
                                                     uniform(random_, 0, kept.cols() - width), height, width);
    for (Index i = 0; i < height * width; ++i) part(i / width, i % width) += 1;
    context_.refresh(part);
  }

  void expect(InputView a, InputView b, Index to, Epilogue epilogue) {
    const std::span bias = epilogue.bias;
    for (const auto& [side, first, count] : {std::tuple(&exact_, Index{0}, npu_columns_),
                                             std::tuple(&cpu_, npu_columns_, size_ - npu_columns_)}) {
      epilogue.bias = bias.subspan(first, count);
      side->gemm(a, b.block(0, first, size_, count), expected_[to].view().block(0, first, size_, count),
                 epilogue);
    }
  }

  Context context_;
  Context exact_{{.backend = Backend::exact, .design = context_.design(), .threads = 1}};
  Context cpu_{{.design = context_.design(), .threads = 1}};
  Index size_;
  Index npu_columns_;
  Random& random_;
  Matrix<float> bias_ = gaussian(random_, 1, size_);
  std::deque<Matrix<float>> results_;
  std::deque<Matrix<float>> expected_;
};

}  // namespace xdna_gemm::test
