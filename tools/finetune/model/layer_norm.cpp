#include "model/layer_norm.hpp"

#include "model/loops.hpp"
#include "model/rows.hpp"

namespace gpt2 {

void layer_norm(MatrixView<const float> x, const Norm& norm, float epsilon, Normalised& result, int threads) {
  resize(result.output, x.rows, x.cols);
  resize(result.standardised, x.rows, x.cols);
  result.inverse_deviations.resize(x.rows);
  parallel_for(x.rows, threads, [&](Index row) {
    result.inverse_deviations[row] =
        rows::layer_norm(row_of(x, row), norm.gain, norm.bias, epsilon,
                         row_of(result.standardised.view(), row), row_of(result.output.view(), row));
  });
}

void layer_norm_backward(const Normalised& saved, const Norm& norm, MatrixView<const float> dy,
                         MatrixView<float> dx, const Norm& gradient, int threads) {
  const MatrixView<const float> standardised = saved.standardised;
  parallel_for(dy.rows, threads, [&](Index row) {
    rows::layer_norm_backward(row_of(standardised, row), norm.gain, saved.inverse_deviations[row],
                              row_of(dy, row), row_of(dx, row));
  });
  for_column_bands(dy.rows, dy.cols, threads, [&](Index row, auto band) {
    rows::add_product(band(row_of(dy, row)), band(row_of(standardised, row)), band(gradient.gain));
    rows::add(band(row_of(dy, row)), band(gradient.bias));
  });
}

}  // namespace gpt2
