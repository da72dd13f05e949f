#include "backends/cpu/cpu_engine.hpp"

#include "backends/cpu/blocked_product.hpp"
#include "backends/cpu/packed_panels.hpp"
#include "src/runtime/pool.hpp"

namespace xdna_gemm::cpu {
namespace {

// A vector of sums runs along a row of C, so short rows would leave most of its lanes idle.
bool is_thin(const OutputView& c, Index k, Index lanes) {
  return c.cols() <= lanes / 2 && c.rows() >= 2 * lanes && k >= 4 * lanes;
}

// The kernels write C by rows. C^T = B^T A^T has the same terms in the same order, so the same bits.
detail::Product oriented(detail::Product product, Index lanes) {
  Output& output = product.output;
  const Index k = product.shape().k;
  const bool column_major = output.c.row_stride() == 1 && output.c.col_stride() != 1 && output.c.rows() > 1;
  const bool turns =
      is_thin(output.c, k, lanes) || (column_major && !is_thin(output.c.transposed(), k, lanes));
  if (!turns || product.packed_b != nullptr || !output.epilogue.bias.empty()) return product;
  output.c = output.c.transposed();
  output.epilogue.pre_activation = output.epilogue.pre_activation.transposed();
  return {product.b.transposed(), product.a.transposed(), nullptr, output};
}

class CpuEngine final : public detail::Engine {
 public:
  explicit CpuEngine(const detail::Settings& resolved)
      : Engine(resolved), toolkit_(resolved.target, resolved.design) {}

  void multiply(const detail::Product& given) override {
    const detail::Charge charge(tally_.computing);
    tally_.count(given.shape());
    const detail::Product product = oriented(given, toolkit_.kernels.geometry.lanes);
    const Blocking blocking = choose_blocking(product.shape(), toolkit_.kernels.geometry,
                                              usable_threads(settings.threads), product.packed_b != nullptr);
    run_blocked(product, blocking, toolkit_, *workspaces_.borrow());
  }

  std::unique_ptr<detail::PackedOperand> make_packed(Index k, Index n) override {
    return std::make_unique<PackedPanels>(k, n, toolkit_.stored_packer, settings.threads);
  }

  Counters counters() const override { return {.cpu = tally_.read()}; }
  std::size_t scratch_bytes() const override { return workspaces_.bytes(); }

 private:
  const Toolkit toolkit_;
  Pool<Workspace> workspaces_;
  detail::Tally tally_;
};

}  // namespace

std::shared_ptr<detail::Engine> make_engine(const detail::Settings& settings) {
  return std::make_shared<CpuEngine>(settings);
}

}  // namespace xdna_gemm::cpu
