#include "src/dataflow/dataflow.hpp"

#include "src/base/saturating.hpp"
#include "src/dataflow/fused/fused.hpp"
#include "src/dataflow/plain/plain.hpp"
#include "support/fail.hpp"

namespace xdna_gemm {

Index ChannelLoad::operand_bytes() const {
  OperandLayout dense = layout;
  dense.pitch = dense.cols;
  return dense.bytes();
}

Index ChannelLoad::traffic_bytes() const { return saturating_product(operand_bytes(), passes); }

const DataflowRules& rules_of(const Design& design) {
  switch (design.dataflow) {
    case Dataflow::plain:
      return plain::rules;
    case Dataflow::fused:
      return fused::rules;
  }
  fail(ErrorCode::illegal_design, "there is no dataflow number {}: use plain or fused",
       static_cast<int>(design.dataflow));
}

OperandLayout operand_layout(Operand operand, Shape launch, const Design& design) {
  count_blocks(launch, design);
  return load_of(launch, design).values.at(static_cast<std::size_t>(operand)).layout;
}

}  // namespace xdna_gemm
