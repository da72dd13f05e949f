// The heads that share a key head take turns as its queries: query q is head q % group at position q / group.
// Scores have a row for each key and a column for each query. So a softmax needs no sum across a vector, keys
// and values are never transposed, and a query's bits do not depend on the others in its block.
#include "model/attention.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "model/blocks.hpp"
#include "model/lookahead.hpp"
#include "model/loops.hpp"
#include "model/rows.hpp"

namespace finetune {
namespace {

// Those that share a key head.
Index group_heads(const AttentionDescription& shape) { return shape.heads / shape.key_heads; }

Index first_key(const AttentionDescription& shape, Index position) {
  return shape.window == 0 ? 0 : std::max<Index>(0, position - shape.window + 1);
}

using blocks::In;
using blocks::Out;
using xdna_gemm::ceil_div;

// With heads of 64 channels, what a product reads again stays in the L1 cache.
constexpr Index block_queries = 64;
constexpr Index chunk_keys = 96;
constexpr Index diagonal_keys = 16;

using PerQuery = std::array<float, block_queries>;

// Some keys, and the queries of a block that may see them.
struct Chunk {
  Stretch keys;
  Stretch columns;  // the queries, rounded up to whole vectors
  Stretch queries;

  std::span<float> of(PerQuery& values) const { return std::span(values).subspan(columns.begin); }
  In unpadded(In scores) const { return columns_of(scores, {0, queries.size()}); }
};

// One thread's work at a time: every `parts`th block of the queries of one key head in one sequence.
struct AttentionTask {
  Stretch sequence;
  Index cached;  // positions that have no queries
  Index key_head;
  Index part;
  Index parts;
};

// A key head with a large share of the batch's work is cut into parts, so that threads have work, unless its
// queries are too few to repay it. The parts decide the order of sums, so they depend only on the sizes.
Index count_parts(const AttentionDescription& shape, std::span<const Stretch> sequences, Index positions) {
  constexpr Index wanted_tasks = 6;
  constexpr Index least_queries = 4 * block_queries;
  Index pairs = 0;
  for (const Stretch& sequence : sequences) pairs += shape.key_heads * sequence.size() * sequence.size();
  const Index affordable = std::max<Index>(1, positions * group_heads(shape) / least_queries);
  return std::min(std::bit_ceil<std::size_t>(ceil_div(wanted_tasks * positions * positions, pairs)),
                  std::bit_floor<std::size_t>(affordable));
}

// The longest come first, so that the threads end together.
std::vector<AttentionTask> list_tasks(const AttentionDescription& shape, std::span<const Stretch> sequences,
                                      Index cached) {
  std::vector<AttentionTask> tasks;
  for (const Stretch& sequence : sequences) {
    const Index parts = count_parts(shape, sequences, sequence.size() - cached);
    for (Index i = 0; i < shape.key_heads * parts; ++i)
      tasks.push_back({sequence, cached, i / parts, i % parts, parts});
  }
  std::ranges::stable_sort(tasks, std::greater(),
                           [](const AttentionTask& task) { return task.sequence.size(); });
  return tasks;
}

}  // namespace

class alignas(xdna_gemm::cache_line_bytes) Attention::Worker {
 public:
  // Without a cache, the keys and values are copied: rows that lie far apart crowd into a few sets of the
  // CPU's caches.
  void begin(const AttentionDescription& shape, const AttentionTask& task, const Qkv& qkv,
             const KeyCache* cache = nullptr) {
    shape_ = shape;
    task_ = task;
    queries_ = of_group(qkv.queries);
    keys_ = cache != nullptr ? cache->keys(task.key_head) : dense(of_key_head(qkv.keys), dense_keys_);
    values_ = cache != nullptr ? cache->values(task.key_head) : dense(of_key_head(qkv.values), dense_values_);
  }

  void forward(Out all_output, Out all_log_totals) {
    const Out output = of_group(all_output);
    const Out log_totals = of_group(all_log_totals);
    for_each_block([&] {
      look_ahead(2, {queries_}, output);
      const In queries_across = across(gather(queries_, shape_.scale, block_), block_across_);
      const Out all_scores = scores_.resize(seen_.size(), queries_across.cols);
      const auto scores_of = [&](const Chunk& chunk) {
        return all_scores.block(chunk.keys.begin - seen_.begin, 0, chunk.keys.size(), chunk.columns.size());
      };

      PerQuery peaks;
      peaks.fill(std::numeric_limits<float>::lowest());
      for_each_chunk(keys_, [&](const Chunk& chunk) {
        score(chunk, queries_across, scores_of(chunk));
        blocks::raise_peaks(scores_of(chunk), chunk.of(peaks));
      });

      PerQuery totals{};
      const Out sums = zeros(in_hand_.size(), sums_);
      for_each_chunk(values_, [&](const Chunk& chunk) {
        blocks::exponentiate(scores_of(chunk), chunk.of(peaks), chunk.of(totals));
        multiply_add(chunk.unpadded(scores_of(chunk)).transposed(), rows_of(values_, chunk.keys),
                     rows_of(sums, chunk.queries));
      });
      for_each_query([&](Index i, Index row, Index head) {
        rows::multiply(row_of(sums, i), 1 / totals[i], of_head(output, row, head));
        log_totals(row, head) = peaks[i] + std::log(totals[i]);
      });
    });
  }

  void backward(In all_output, In all_log_totals, In all_d_output, Out all_d_queries, Out all_d_keys,
                Out all_d_values) {
    const In output = of_group(all_output);
    const In log_totals = of_group(all_log_totals);
    const In d_output = of_group(all_d_output);
    const Out d_queries = of_group(all_d_queries);
    const Out d_keys = zeros(keys_.rows, d_keys_);
    const Out d_values = zeros(keys_.rows, d_values_);
    for_each_block([&] {
      look_ahead(5, {queries_, d_output, output}, d_queries);
      const In queries = gather(queries_, shape_.scale, block_);
      const In d_block = gather(d_output, 1, d_block_);
      const In queries_across = across(queries, block_across_);
      const In d_block_across = across(d_block, d_block_across_);
      PerQuery shifts{};
      PerQuery expected{};
      for_each_query([&](Index i, Index row, Index head) {
        shifts[i] = log_totals(row, head);
        expected[i] = rows::dot(row_of(d_block, i), of_head(output, row, head));
      });

      const Out sums = zeros(in_hand_.size(), sums_);
      for_each_chunk(keys_, [&](const Chunk& chunk) {
        const auto& [keys, columns, active] = chunk;
        const Out weights = scores_.resize(keys.size(), columns.size());
        const Out d_scores = d_scores_.resize(keys.size(), columns.size());
        score(chunk, queries_across, weights);
        multiply(rows_of(values_, keys), columns_of(d_block_across, columns), d_scores);
        blocks::softmax_backward(weights, chunk.of(shifts), chunk.of(expected), d_scores);
        multiply_add(chunk.unpadded(weights), rows_of(d_block, active), rows_of(d_values, keys));
        multiply_add(chunk.unpadded(d_scores), rows_of(queries, active), rows_of(d_keys, keys));
        multiply_add(chunk.unpadded(d_scores).transposed(), rows_of(keys_, keys), rows_of(sums, active));
      });
      for_each_query([&](Index i, Index row, Index head) {
        rows::multiply(row_of(sums, i), shape_.scale, of_head(d_queries, row, head));
      });
    });
    blocks::copy(d_keys, of_key_head(all_d_keys));
    blocks::copy(d_values, of_key_head(all_d_values));
  }

 private:
  template <class Body>
  void for_each_block(const Body& body) {
    const Index group = group_heads(shape_);
    const Index end = task_.sequence.size() * group;
    for (Index first = task_.cached * group + task_.part * block_queries; first < end;
         first += task_.parts * block_queries) {
      in_hand_ = {first, std::min(end, first + block_queries)};
      seen_ = {first_key(shape_, first / group), ceil_div(in_hand_.end, group)};
      body();
    }
  }

  // Chunks are short at the block's own positions, which ever fewer of its queries see. `streamed` is what
  // the body reads for the first time.
  template <class Body>
  void for_each_chunk(In streamed, const Body& body) {
    const Index diagonal = ceil_div(in_hand_.begin + 1, group_heads(shape_));
    const Index vector = blocks::vector_floats();
    for (Stretch keys{0, seen_.begin}; keys.end < seen_.end;) {
      const bool is_long = keys.end + diagonal_keys < diagonal;
      keys = {keys.end, is_long ? std::min(diagonal - 1, keys.end + chunk_keys) : keys.end + diagonal_keys};
      keys.end = std::min(keys.end, seen_.end);
      const Index first = std::max<Index>(seeing(keys.begin).begin, 0) / vector * vector;
      const Index end = std::min(seeing(keys.end - 1).end, in_hand_.size());
      if (task_.cached > 0) {
        ahead_.begin(keys.size() * (end - first) * shape_.head_channels);
        ahead_.add(rows_of(streamed, {keys.end, std::min(seen_.end, keys.end + chunk_keys)}));
      }
      body(Chunk{keys, {first, xdna_gemm::round_up(end, vector)}, {first, end}});
    }
  }

  // Calls body(place in the block, row, head), with the last two as of_group() counts them.
  template <class Body>
  void for_each_query(const Body& body) const {
    const Index group = group_heads(shape_);
    for (Index i = 0, row = in_hand_.begin / group, head = in_hand_.begin % group; i < in_hand_.size();
         ++row, head = 0) {
      for (; head < group && i < in_hand_.size(); ++head) body(i++, row - task_.cached, head);
    }
  }

  // While the block's products run, this fetches its rows of `result` and the next block's of `inputs`.
  void look_ahead(Index products, std::initializer_list<In> inputs, In result) {
    const auto add = [&, group = group_heads(shape_)](In matrix, Index first_query) {
      const auto row = [&](Index position) { return std::min(matrix.rows, position - task_.cached); };
      ahead_.add(
          rows_of(matrix, {row(first_query / group), row(ceil_div(first_query + block_queries, group))}));
    };
    ahead_.begin(products * in_hand_.size() * seen_.size() * shape_.head_channels);
    add(result, in_hand_.begin);
    for (const In& input : inputs) add(input, in_hand_.begin + task_.parts * block_queries);
  }

  void multiply(const In& a, const In& b, const Out& c) {
    ahead_.advance(c.rows * c.cols * a.cols);
    blocks::multiply(a, b, c);
  }

  void multiply_add(const In& a, const In& b, const Out& c) {
    ahead_.advance(c.rows * c.cols * a.cols);
    blocks::multiply_add(a, b, c);
  }

  // The queries that see a key, counted from the block's first.
  Stretch seeing(Index key) const {
    const Index length = task_.sequence.size();
    const Index first = key * group_heads(shape_) - in_hand_.begin;
    return {first,
            first + (shape_.window == 0 ? length : std::min(shape_.window, length)) * group_heads(shape_)};
  }

  void score(const Chunk& chunk, In queries_across, Out scores) {
    multiply(rows_of(keys_, chunk.keys), columns_of(queries_across, chunk.columns), scores);
    const auto [begin, end] = seeing(chunk.keys.begin);
    if (seeing(chunk.keys.end - 1).begin <= chunk.queries.begin && end >= chunk.queries.end) return;
    blocks::keep_band(scores, {begin - chunk.columns.begin, end - chunk.columns.begin}, group_heads(shape_));
  }

  // [queries in hand, channels]
  In gather(In matrix, float factor, Activation& memory) const {
    const Out block = memory.resize(in_hand_.size(), shape_.head_channels);
    for_each_query([&](Index i, Index row, Index head) {
      rows::multiply(of_head(matrix, row, head), factor, row_of(block, i));
    });
    return block;
  }

  // Transposed, with columns of zeros that fill the last vector.
  static In across(In block, Activation& memory) {
    const Out result = memory.resize(block.cols, xdna_gemm::round_up(block.rows, blocks::vector_floats()));
    if (result.cols > block.rows) std::fill_n(result.data, result.rows * result.cols, 0.0F);
    blocks::transpose(block, result);
    return result;
  }

  static In dense(In matrix, Activation& memory) {
    blocks::copy(matrix, memory.resize(matrix.rows, matrix.cols));
    return memory.view();
  }

  Out zeros(Index rows, Activation& memory) const {
    std::fill_n(memory.resize(rows, shape_.head_channels).data, rows * shape_.head_channels, 0.0F);
    return memory.view();
  }

  // The task's part of a matrix that has a row for each position that is not cached, and columns for each
  // head.
  template <class T>
  MatrixView<T> of_group(MatrixView<T> matrix) const {
    const Index width = matrix.cols / shape_.key_heads;
    return matrix.block(task_.sequence.begin, task_.key_head * width, task_.sequence.size() - task_.cached,
                        width);
  }

  template <class T>
  std::span<T> of_head(const MatrixView<T>& group, Index row, Index head) const {
    return row_of(group, row).subspan(head * shape_.head_channels, shape_.head_channels);
  }

  Out of_key_head(Out matrix) const {
    return matrix.block(task_.sequence.begin, task_.key_head * shape_.head_channels, task_.sequence.size(),
                        shape_.head_channels);
  }

  AttentionDescription shape_;
  AttentionTask task_{};
  In queries_;
  In keys_;  // [positions, channels]
  In values_;
  Stretch in_hand_;  // the block of queries
  Stretch seen_;     // the keys that any of them sees

  Lookahead ahead_;
  Activation dense_keys_, dense_values_, d_keys_, d_values_;
  Activation block_, block_across_, d_block_, d_block_across_;
  Activation scores_, d_scores_, sums_;
};

Attention::Attention(int threads) : threads_(threads), workers_(threads) {}
Attention::~Attention() = default;

void Attention::forward(const AttentionDescription& shape, const Qkv& qkv, std::span<const Stretch> sequences,
                        MatrixView<float> output, MatrixView<float> log_totals) {
  const std::vector<AttentionTask> tasks = list_tasks(shape, sequences, 0);
  deal_tasks(std::ssize(tasks), threads_, [&](Index task, Index worker) {
    workers_[worker].begin(shape, tasks[task], qkv);
    workers_[worker].forward(output, log_totals);
  });
}

void Attention::forward(const AttentionDescription& shape, const Qkv& qkv, KeyCache& cache,
                        MatrixView<float> output, MatrixView<float> log_totals) {
  cache.append(qkv.keys, qkv.values, shape.head_channels);
  const Stretch sequence{0, cache.length()};
  const std::vector<AttentionTask> tasks = list_tasks(shape, {&sequence, 1}, cache.length() - output.rows);
  deal_tasks(std::ssize(tasks), threads_, [&](Index task, Index worker) {
    workers_[worker].begin(shape, tasks[task], qkv, &cache);
    workers_[worker].forward(output, log_totals);
  });
}

void Attention::backward(const AttentionDescription& shape, const Qkv& qkv,
                         std::span<const Stretch> sequences, MatrixView<const float> output,
                         MatrixView<const float> log_totals, MatrixView<const float> d_output,
                         const Qkv& d_qkv) {
  const std::vector<AttentionTask> tasks = list_tasks(shape, sequences, 0);
  const Index most_parts = std::ranges::max(tasks, {}, &AttentionTask::parts).parts;
  const Index cols = qkv.keys.cols;
  const MatrixView<float> others = other_parts_.resize(2 * (most_parts - 1) * output.rows, cols);
  const auto of_part = [&](Index part) {
    if (part == 0) return std::pair(d_qkv.keys, d_qkv.values);
    const auto slab = [&](Index i) { return others.block(i * output.rows, 0, output.rows, cols); };
    return std::pair(slab(2 * part - 2), slab(2 * part - 1));
  };
  deal_tasks(std::ssize(tasks), threads_, [&](Index task, Index worker) {
    const auto [d_keys, d_values] = of_part(tasks[task].part);
    workers_[worker].begin(shape, tasks[task], qkv);
    workers_[worker].backward(output, log_totals, d_output, d_qkv.queries, d_keys, d_values);
  });
  for (const Stretch& sequence : sequences) {
    const Index parts = count_parts(shape, sequences, sequence.size());
    if (parts == 1) continue;
    parallel_for(sequence.size(), threads_, [&](Index position) {
      const Index row = sequence.begin + position;
      for (Index part = 1; part < parts; ++part) {
        rows::add(row_of(of_part(part).first, row), row_of(d_qkv.keys, row));
        rows::add(row_of(of_part(part).second, row), row_of(d_qkv.values, row));
      }
    });
  }
}

}  // namespace finetune
