// A thread takes a part of the tokens, and goes down each strip of their columns in bands of rows. The
// strip's share of A or B and of their gradients then stays in the L1 cache, and one reading of a band serves
// both of its products. Parts and strips decide the order of sums, so they depend only on the sizes.
#include "model/adapter_products.hpp"

#include <bit>

#include "model/backends.hpp"
#include "model/blocks.hpp"
#include "model/loops.hpp"
#include "model/rows.hpp"

namespace finetune {
namespace {

using blocks::In;
using blocks::Out;
using xdna_gemm::ceil_div;

constexpr Index strip_columns = 384;  // whole tiles of three or four vectors
constexpr Index least_band_rows = 12;

// Above this it pays to pack the operands, and costs too much for each part to have its own gradients.
constexpr Index most_thin_rank = 128;

Index rank_of(std::span<const Module> adapters) { return adapters.front().lora_a.rows; }

Stretch nth(Index index, Index size) { return {index * size, (index + 1) * size}; }

// One of `parts` near-equal pieces of `count`, cut at multiples of `grain`.
Stretch share(Index count, Index index, Index parts, Index grain) {
  const auto cut = [&](Index i) { return std::min(count, ceil_div(count, grain) * i / parts * grain); };
  return {cut(index), cut(index + 1)};
}

// Each part has gradients of its own, which takes many rows to repay. Even a few are shared by two threads.
Index count_token_parts(Index tokens, Index rank) {
  constexpr Index most = 16;
  if (tokens < 2 * least_band_rows) return 1;
  return std::clamp<Index>(std::bit_floor<std::size_t>(tokens / std::max<Index>(128, 4 * rank)), 2, most);
}

template <class Body>
void for_each_strip(Index columns, const Body& body) {
  for (Index first = 0; first < columns; first += strip_columns)
    body(Stretch{first, std::min(columns, first + strip_columns)});
}

// Some rows of a strip.
struct Band {
  Stretch rows;
  bool is_last;

  // In floats. After the last band comes the first of the next strip.
  Index to_next(In strip) const {
    return is_last ? strip.cols - rows.begin * strip.row_stride : rows.size() * strip.row_stride;
  }
};

// At a high rank a strip's weights outgrow the L1 cache, and taller bands repay reading them again.
template <class Body>
void for_each_band(Index rows, Index rank, const Body& body) {
  const Index height = least_band_rows * (rank <= 8 ? 1 : std::min<Index>(rank / 4, 8));
  for (Index first = 0; first < rows; first += height)
    body(Band{{first, std::min(rows, first + height)}, first + height >= rows});
}

// A band's terms of thin^T strip. The first band starts the sums.
void add_band(const Band& band, In thin, In strip, Out sums) {
  const auto product = band.rows.begin == 0 ? blocks::multiply : blocks::multiply_add;
  product(rows_of(thin, band.rows).transposed(), rows_of(strip, band.rows), sums, {.b = band.to_next(strip)});
}

// Its rows are an odd number of cache lines apart, so that a column's elements fall in different sets.
Out staggered(Activation& memory, Index rows, Index cols) {
  const Index stride = xdna_gemm::round_up(cols, 2 * blocks::line_floats) + blocks::line_floats;
  return columns_of(memory.resize(rows, stride), {0, cols});
}

void clear(Out matrix) {
  for (Index row = 0; row < matrix.rows && matrix.cols > 0; ++row)
    std::ranges::fill(row_of(matrix, row), 0.0F);
}

void clear_unadapted(std::span<const Module> adapters, Out y) {
  Index done = 0;
  for (const Module& adapter : adapters)
    clear(columns_of(y, {std::exchange(done, adapter.rows.end), adapter.rows.begin}));
  clear(columns_of(y, {done, y.cols}));
}

// Adds each `height` rows to the first so many, in order, and returns those.
In add_up(Out terms, Index height) {
  for (Index row = height; row < terms.rows; ++row)
    rows::add(row_of(terms, row), row_of(terms, row % height));
  return rows_of(terms, {0, height});
}

}  // namespace

class alignas(xdna_gemm::cache_line_bytes) AdapterProducts::Worker {
 public:
  void forward(std::span<const Module> adapters, float scale, In x, Out low, Out y, bool adds) {
    const Index rank = rank_of(adapters);
    clear(low);
    for_each_strip(x.cols, [&](Stretch columns) {
      const In a = stacked(adapters, columns);
      const In strip = columns_of(x, columns);
      for_each_band(x.rows, rank, [&](const Band& band) {
        blocks::add_dots(rows_of(strip, band.rows), a, rows_of(low, band.rows), band.to_next(strip));
      });
    });
    blocks::copy(low, low, scale);

    const auto product = adds ? blocks::multiply_add : blocks::multiply;
    for (Index i = 0; const Module& adapter : adapters) {
      const In own_low = columns_of(low, nth(i++, rank));
      for_each_strip(adapter.rows.size(), [&](Stretch columns) {
        const In b = turned(adapter, columns);
        const Out strip = columns_of(columns_of(y, adapter.rows), columns);
        for_each_band(x.rows, rank, [&](const Band& band) {
          product(rows_of(own_low, band.rows), b, rows_of(strip, band.rows), {.c = band.to_next(strip)});
        });
      });
    }
    if (!adds) clear_unadapted(adapters, y);
  }

  // Sets `d_a`, in which the adapters lie one below the other, and `d_b`, which is transposed and has the
  // columns of `dy`.
  void backward(std::span<const Module> adapters, float scale, In x, In low, In dy, Out dx, Out d_a,
                Out d_b) {
    const Index rank = rank_of(adapters);
    const Out d_low = d_low_.resize(low.rows, low.cols);
    clear(d_low);
    for (Index i = 0; const Module& adapter : adapters) {
      const Stretch ranks = nth(i++, rank);
      for_each_strip(adapter.rows.size(), [&](Stretch columns) {
        const In b = turned(adapter, columns);
        const In strip = columns_of(columns_of(dy, adapter.rows), columns);
        const Out sums = columns_of(columns_of(d_b, adapter.rows), columns);
        for_each_band(x.rows, rank, [&](const Band& band) {
          // Each product fetches half of the next band.
          blocks::add_dots(rows_of(strip, band.rows), b, rows_of(columns_of(d_low, ranks), band.rows),
                           band.rows.size() / 2 * strip.row_stride);
          add_band(band, columns_of(low, ranks), strip, sums);
        });
      });
    }
    blocks::copy(d_low, d_low, scale);

    for_each_strip(x.cols, [&](Stretch columns) {
      const In a = stacked(adapters, columns);
      const Out d_strip = columns_of(dx, columns);
      for_each_band(x.rows, rank, [&](const Band& band) {
        blocks::multiply_add(rows_of(d_low, band.rows), a, rows_of(d_strip, band.rows),
                             {.c = band.to_next(d_strip)});
        add_band(band, d_low, columns_of(x, columns), columns_of(d_a, columns));
      });
    });
  }

 private:
  // Those columns of each A, one below the other.
  In stacked(std::span<const Module> adapters, Stretch columns) {
    const Index rank = rank_of(adapters);
    const Out all = staggered(weights_, std::ssize(adapters) * rank, columns.size());
    for (Index i = 0; const Module& adapter : adapters)
      blocks::copy(columns_of(adapter.lora_a, columns), rows_of(all, nth(i++, rank)));
    return all;
  }

  // Those rows of B, as columns.
  In turned(const Module& adapter, Stretch rows) {
    const Out result = staggered(weights_, adapter.lora_b.cols, rows.size());
    blocks::transpose(rows_of(adapter.lora_b, rows), result);
    return result;
  }

  Activation weights_;
  Activation d_low_;
};

AdapterProducts::AdapterProducts(float scale, const xdna_gemm::Context& like)
    : scale_(scale),
      threads_(like.threads()),
      f32_(cpu_context(like, xdna_gemm::Format::f32, threads_)),
      workers_(threads_) {}
AdapterProducts::~AdapterProducts() = default;

void AdapterProducts::forward(std::span<const Module> adapters, In x, Activation& low, Out y, bool adds) {
  low.resize(x.rows, std::ssize(adapters) * rank_of(adapters));
  if (rank_of(adapters) > most_thin_rank) return forward_by_gemms(adapters, x, low.view(), y, adds);
  const Index parts = std::min<Index>(threads_, ceil_div(x.rows, least_band_rows));  // no sum crosses rows
  deal_tasks(parts, threads_, [&](Index part, Index worker) {
    const Stretch own = share(x.rows, part, parts, least_band_rows / 2);
    workers_[worker].forward(adapters, scale_, rows_of(x, own), rows_of(low.view(), own), rows_of(y, own),
                             adds);
  });
}

void AdapterProducts::backward(std::span<const Module> adapters, In x, In low, In dy, Out dx,
                               std::span<const Module> gradients, bool adds) {
  const Index rank = rank_of(adapters);
  if (rank > most_thin_rank) return backward_by_gemms(adapters, x, low, dy, dx, gradients, adds);
  const Index parts = count_token_parts(x.rows, rank);
  const Index terms = adds ? parts + 1 : parts;  // the last is what the gradients held
  const Out d_a = staggered(d_a_, terms * low.cols, x.cols);
  const Out d_b = staggered(d_b_, terms * rank, dy.cols);
  deal_tasks(parts, threads_, [&](Index part, Index worker) {
    const Stretch own = share(x.rows, part, parts, least_band_rows / 2);
    workers_[worker].backward(adapters, scale_, rows_of(x, own), rows_of(low, own), rows_of(dy, own),
                              rows_of(dx, own), rows_of(d_a, nth(part, low.cols)),
                              rows_of(d_b, nth(part, rank)));
  });

  parallel_for(threads_, threads_, [&](Index piece) {
    const Stretch inputs = share(x.cols, piece, threads_, blocks::line_floats);
    const Out a_terms = columns_of(d_a, inputs);
    for (Index i = 0; adds && i < std::ssize(gradients); ++i)
      blocks::copy(columns_of(gradients[i].lora_a, inputs),
                   rows_of(a_terms, nth(parts * std::ssize(gradients) + i, rank)));
    const In a_sums = add_up(a_terms, low.cols);
    for (Index i = 0; const Module& gradient : gradients) {
      blocks::copy(rows_of(a_sums, nth(i++, rank)), columns_of(gradient.lora_a, inputs));
      const Stretch outputs = share(gradient.rows.size(), piece, threads_, blocks::line_floats);
      const Out b_terms = columns_of(columns_of(d_b, gradient.rows), outputs);
      if (adds) blocks::transpose(rows_of(gradient.lora_b, outputs), rows_of(b_terms, nth(parts, rank)));
      blocks::transpose(add_up(b_terms, rank), rows_of(gradient.lora_b, outputs));
    }
  });
}

void AdapterProducts::forward_by_gemms(std::span<const Module> adapters, In x, Out low, Out y,
                                       bool adds) const {
  for (Index i = 0; const Module& adapter : adapters) {
    const Out own_low = columns_of(low, nth(i++, rank_of(adapters)));
    f32_.gemm(x, adapter.lora_a.transposed(), own_low, {.alpha = scale_});
    f32_.gemm(own_low, adapter.lora_b.transposed(), columns_of(y, adapter.rows),
              {.beta = adds ? 1.0F : 0.0F});
  }
  if (!adds) clear_unadapted(adapters, y);
}

void AdapterProducts::backward_by_gemms(std::span<const Module> adapters, In x, In low, In dy, Out dx,
                                        std::span<const Module> gradients, bool adds) {
  const Out d_low = d_low_.resize(x.rows, rank_of(adapters));
  const xdna_gemm::Epilogue to_gradient{.beta = adds ? 1.0F : 0.0F};
  for (Index i = 0; i < std::ssize(adapters); ++i) {
    const In own_dy = columns_of(dy, adapters[i].rows);
    f32_.gemm(own_dy, adapters[i].lora_b, d_low, {.alpha = scale_});
    f32_.gemm(own_dy.transposed(), columns_of(low, nth(i, d_low.cols)), gradients[i].lora_b, to_gradient);
    f32_.gemm(d_low.transposed(), x, gradients[i].lora_a, to_gradient);
    f32_.gemm(d_low, adapters[i].lora_a, dx, {.beta = 1});
  }
}

}  // namespace finetune
