// Times a product as a training step meets it: in its pass's layouts, and with its weights in main memory.
#pragma once

#include "src/front/engine.hpp"
#include "support/buffer.hpp"
#include "xdna_gemm/workload.hpp"

namespace xdna_gemm::shared {

class Trial {
 public:
  Trial(Shape shape, Pass pass);

  // Keeps a real NPU busy until its clock has risen. Other engines need nothing.
  void warm_up(detail::Engine& engine) const;

  // Each figure's median over at most `runs`, after one that pays for page faults. A slow engine gets fewer.
  SideCounters time_on(detail::Engine& engine, SideCounters Counters::* side, int runs) const;

 private:
  Pass pass_;
  Buffer a_;
  Buffer b_;
  Buffer c_;
  detail::Product product_;
};

}  // namespace xdna_gemm::shared
