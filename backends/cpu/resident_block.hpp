// The resident block of one span, which the team packs a piece at a time. Whoever first needs a piece packs
// it, so no thread waits for more than the piece that another has in hand.
#pragma once

#include "backends/cpu/operand_source.hpp"
#include "backends/cpu/partition.hpp"
#include "backends/cpu/workspace.hpp"

namespace xdna_gemm::cpu {

class ResidentBlock {
 public:
  // `span_number` counts from 0 in each product.
  ResidentBlock(const Box& span, int span_number, const MatrixSource& source, const Blocking& blocking,
                const ScratchLayout& layout, Workspace& workspace)
      : span_(span),
        earlier_(2 * span_number),
        source_(source),
        blocking_(blocking),
        layout_(layout),
        space_(workspace) {}

  static Index piece_count(const Blocking& blocking) {
    return blocking.span_depth / blocking.step_depth *
           ceil_div(blocking.resident_lines, blocking.piece_lines);
  }

  // Those that hold any of `lines`.
  Range pieces_of(Range lines) const {
    return {(lines.begin - span_.resident.begin) / blocking_.piece_lines,
            ceil_div(lines.end - span_.resident.begin, blocking_.piece_lines)};
  }

  Range lines_of(Index piece) const {
    return span_.resident.from(span_.resident.begin + piece * blocking_.piece_lines, blocking_.piece_lines);
  }

  // In all of these, `depth` is that of one step.
  bool is_packed(Range pieces, Range depth) const {
    for (Index piece = pieces.begin; piece < pieces.end; ++piece) {
      if (!stage(piece, depth).has_reached(earlier_ + 2)) return false;
    }
    return true;
  }

  // Unless a teammate has begun to.
  void try_to_pack(Index piece, Range depth) const {
    Progress& reached = stage(piece, depth);
    const Progress::Count seen = reached.count();
    if (seen > earlier_ || !reached.claim(seen, earlier_ + 1)) return;
    source_.fetch(lines_of(piece), depth, words_at(lines_of(piece).begin, depth));
    reached.advance();
  }

  void pack(Index piece, Range depth) const {
    try_to_pack(piece, depth);
    stage(piece, depth).await(earlier_ + 2);
  }

  // What packing it will read, unless that has begun.
  LineWalk unpacked_memory(Index piece, Range depth) const {
    return depth.size() <= 0 || stage(piece, depth).count() > earlier_
               ? LineWalk{}
               : source_.memory(lines_of(piece), depth);
  }

  Packed at(Index line, Range depth) const { return {words_at(line, depth), source_.stride()}; }

 private:
  Progress& stage(Index piece, Range depth) const {
    const Index step = (depth.begin - span_.depth.begin) / blocking_.step_depth;
    return space_.piece_stages[step * ceil_div(blocking_.resident_lines, blocking_.piece_lines) + piece];
  }

  Word* words_at(Index line, Range depth) const {
    return space_.resident.data<Word>() +
           layout_.resident_offset(line - span_.resident.begin, depth.begin - span_.depth.begin);
  }

  const Box& span_;
  const Progress::Count earlier_;  // no stage of an earlier span is higher
  const MatrixSource& source_;
  const Blocking& blocking_;
  const ScratchLayout& layout_;
  Workspace& space_;
};

}  // namespace xdna_gemm::cpu
