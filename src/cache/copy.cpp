#include "src/cache/copy.hpp"

#include <algorithm>

#include "src/cache/digest.hpp"
#include "support/fail.hpp"

namespace xdna_gemm::detail {

Copy::Copy(InputView matrix, const Block& block, std::unique_ptr<Converted> converted, Vigilance vigilance,
           int threads)
    : block_(block),
      source_(matrix.block(block.rows.begin, block.cols.begin, block.rows.size(), block.cols.size())),
      converted_(std::move(converted)),
      vigilance_(vigilance),
      threads_(threads),
      bands_(ceil_div(block.rows.size(), band_rows)) {}

void Copy::mark_stale(const Block& changed) {
  const Range rows = changed.rows.overlap(block_.rows);
  if (rows.size() <= 0 || changed.cols.overlap(block_.cols).size() <= 0) return;
  const Index end = ceil_div(rows.end - block_.rows.begin, band_rows);
  for (Index band = (rows.begin - block_.rows.begin) / band_rows; band < end; ++band)
    bands_[band].stale = true;
}

void Copy::convert_within(const Block& changed) {
  const Range rows = changed.rows.overlap(block_.rows);
  if (rows.size() <= 0 || changed.cols.overlap(block_.cols) != block_.cols) return;
  const Range bands{
      ceil_div(rows.begin - block_.rows.begin, band_rows),
      rows.end == block_.rows.end ? std::ssize(bands_) : (rows.end - block_.rows.begin) / band_rows};
  if (bands.size() <= 0) return;
  find_changes(bands);
  convert_stale(bands);
}

void Copy::update() {
  const std::scoped_lock lock(updating_);
  find_changes({0, std::ssize(bands_)});
  convert_stale({0, std::ssize(bands_)});
}

InputView Copy::source_of(Range bands) const {
  const Range rows = Range{0, source_.rows()}.from(bands.begin * band_rows, bands.size() * band_rows);
  return source_.block(rows.begin, 0, rows.size(), source_.cols());
}

void Copy::find_changes(Range bands) {
  if (vigilance_ == Vigilance::trusts) return;
  std::atomic<Index> unannounced = -1;  // such a band
  const Index elements = bands.size() > 1 ? bands.size() * band_rows * source_.cols() : 0;
  run_team(threads_for_pass(elements, threads_), [&](Teammate self) {
    const Range share = bands.part(self.index, self.team_size);
    for (Index i = share.begin; i < share.end; ++i) {
      Band& band = bands_[i];
      const std::uint64_t digest = digest_of(source_of({i, i + 1}));
      if (digest == band.digest) continue;
      if (band.stale || vigilance_ == Vigilance::converts_again) {
        band.digest = digest;
        band.stale = true;
      } else {
        unannounced = i;
      }
    }
  });
  if (unannounced < 0) return;
  const InputView changed = source_of({unannounced, unannounced + 1});
  fail(
      ErrorCode::invalid_argument,
      "a kept matrix has changed, in the {} rows or columns from {} on, and an NPU would use its old values: "
      "call refresh() on what you change",
      changed.rows(), block_.rows.begin + unannounced * band_rows);
}

void Copy::convert_stale(Range bands) {
  for (Index first = bands.begin; first < bands.end; ++first) {
    Range run{first, first};
    while (run.end < bands.end && bands_[run.end].stale) ++run.end;
    if (run.size() == 0) continue;
    if (converted_) {
      converted_->await_readers();
      if (block_.transposed) {
        converted_->convert(source_of(run).transposed(), 0, run.begin * band_rows);
      } else {
        converted_->convert(source_of(run), run.begin * band_rows, 0);
      }
    }
    for (; first < run.end; ++first) bands_[first].stale = false;
  }
}

}  // namespace xdna_gemm::detail
