#include "model/norm.hpp"

#include "model/loops.hpp"
#include "model/rows.hpp"

namespace finetune {
namespace {

// Calls body(index, piece) for each piece of each row. piece(matrix) is its values in that matrix.
template <class Body>
void for_each_piece(MatrixView<const float> x, const Norm& norm, int threads, const Body& body) {
  const Index size = std::ssize(norm.gain);
  const Index pieces = x.cols / size;
  parallel_for(x.rows, threads, [&](Index row) {
    for (Index i = 0; i < pieces; ++i)
      body(row * pieces + i, [&](auto matrix) { return row_of(matrix, row).subspan(i * size, size); });
  });
}

// Gemma's files hold the gain less 1.
std::vector<float> gain_of(const Norm& norm) {
  std::vector<float> gain(norm.gain.begin(), norm.gain.end());
  if (norm.kind == NormKind::rms_plus_one) {
    for (float& value : gain) ++value;
  }
  return gain;
}

}  // namespace

void normalise(MatrixView<const float> x, const Norm& norm, float epsilon, Normalised& saved,
               MatrixView<float> y, int threads) {
  const MatrixView<float> standardised = saved.standardised.resize(x.rows, x.cols);
  saved.inverse_deviations.resize(x.rows * x.cols / std::ssize(norm.gain));
  const std::vector<float> gain = gain_of(norm);
  for_each_piece(x, norm, threads, [&](Index index, auto piece) {
    saved.inverse_deviations[index] = norm.bias.empty()
                                          ? rows::rms_norm(piece(x), epsilon, piece(standardised))
                                          : rows::layer_norm(piece(x), epsilon, piece(standardised));
    rows::scale_and_shift(piece(standardised), gain, norm.bias, piece(y));
  });
}

void restore_normalised(const Normalised& saved, const Norm& norm, MatrixView<float> y, int threads) {
  const std::vector<float> gain = gain_of(norm);
  for_each_piece(y, norm, threads, [&](Index /*index*/, auto piece) {
    rows::scale_and_shift(piece(saved.standardised.view()), gain, norm.bias, piece(y));
  });
}

void add_norm_gradient(const Normalised& saved, MatrixView<const float> dy, const Norm& gradient,
                       int threads) {
  const Index size = std::ssize(gradient.gain);
  for_column_bands(dy.rows, size, threads, [&](Index row, auto band) {
    for (Index col = 0; col < dy.cols; col += size) {
      const auto piece = [&](auto matrix) { return band(row_of(matrix, row).subspan(col, size)); };
      rows::add_product(piece(dy), piece(saved.standardised.view()), band(gradient.gain));
      if (!gradient.bias.empty()) rows::add(piece(dy), band(gradient.bias));
    }
  });
}

void normalise_backward(const Normalised& saved, const Norm& norm, MatrixView<const float> dy,
                        MatrixView<float> dx, int threads) {
  const auto backward = norm.bias.empty() ? rows::rms_norm_backward : rows::layer_norm_backward;
  const std::vector<float> gain = gain_of(norm);
  for_each_piece(dy, norm, threads, [&](Index index, auto piece) {
    backward(piece(saved.standardised.view()), gain, saved.inverse_deviations[index], piece(dy), piece(dx));
  });
}

}  // namespace finetune
