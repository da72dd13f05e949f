#include "backends/cpu/cpu_engine.hpp"

#include "backends/cpu/blocked_product.hpp"
#include "backends/cpu/packed_panels.hpp"
#include "backends/cpu/small_product.hpp"
#include "backends/cpu/thin_product.hpp"
#include "src/runtime/pool.hpp"

namespace xdna_gemm::cpu {
namespace {

// A vector of sums runs along a row of C, so short rows would leave most of its lanes idle.
bool has_short_rows(const OutputView& c, Index k, const Kernels& kernels) {
  const Index lanes = kernels.geometry.lanes;
  const bool is_narrow = c.cols() <= lanes / 2 || suits_thin({c.cols(), k, c.rows()}, kernels);
  return is_narrow && c.rows() >= 2 * lanes && k >= 4 * lanes;
}

// The kernels write C by rows. C^T = B^T A^T has the same terms in the same order, so the same bits.
detail::Product oriented(detail::Product product, const Kernels& kernels) {
  Output& output = product.output;
  const Index k = product.shape().k;
  const bool column_major = output.c.row_stride() == 1 && output.c.col_stride() != 1 && output.c.rows() > 1;
  const bool turns = has_short_rows(output.c, k, kernels) ||
                     (column_major && !has_short_rows(output.c.transposed(), k, kernels));
  if (!turns || !output.epilogue.bias.empty()) return product;
  output.c = output.c.transposed();
  output.epilogue.pre_activation = output.epilogue.pre_activation.transposed();
  return {product.b.transposed(), product.a.transposed(), output};
}

class CpuEngine final : public detail::Engine {
 public:
  explicit CpuEngine(const detail::Settings& resolved)
      : Engine(resolved), toolkit_(resolved.target, resolved.design) {}

  void multiply(const detail::Product& given) override {
    const detail::Charge charge(tally_.computing);
    tally_.count(given.shape());
    const std::shared_ptr<const PackedPanels> panels = panels_of(given);
    const detail::Product product = panels ? given : oriented(given, toolkit_.kernels);
    if (!panels && suits_small(product.shape(), toolkit_.kernels.geometry))
      return run_small(product, toolkit_);
    const int threads = usable_threads(settings.threads);
    if (!panels && suits_thin(product.shape(), toolkit_.kernels))
      return run_thin(product, threads, toolkit_, *workspaces_.borrow());
    if (const auto block =
            panels ? std::nullopt : choose_own_block(product.shape(), toolkit_.kernels.geometry, threads))
      return run_apart(product, *block, threads, toolkit_, *workspaces_.borrow());
    const Blocking blocking =
        choose_blocking(product.shape(), toolkit_.kernels.geometry, threads, panels != nullptr);
    run_blocked(product, panels.get(), blocking, toolkit_, *workspaces_.borrow());
  }

  Counters counters() const override { return {.cpu = tally_.read()}; }
  std::size_t scratch_bytes() const override { return workspaces_.bytes(); }

 private:
  // Null unless B is packed and meets few rows. With more, laying out the snapshot as it is read takes under
  // a tenth of the time, which is not worth twice its memory for each direction.
  std::shared_ptr<const PackedPanels> panels_of(const detail::Product& product) const {
    constexpr Index max_rows = 64;
    if (product.a.rows() > max_rows) return nullptr;
    const InputView& b = product.b;
    const std::size_t bytes =
        PackedPanels::count_words(b.rows(), b.cols(), toolkit_.stored_packer.geometry()) * sizeof(Word);
    return std::static_pointer_cast<PackedPanels>(
        settings.cache->find(b, {detail::Form::Reader::cpu, bytes}, [this, &b] {
          return std::make_unique<PackedPanels>(b.rows(), b.cols(), toolkit_.stored_packer, settings.threads);
        }));
  }

  const Toolkit toolkit_;
  Pool<Workspace> workspaces_;
  detail::Tally tally_;
};

}  // namespace

std::shared_ptr<detail::Engine> make_engine(const detail::Settings& settings) {
  return std::make_shared<CpuEngine>(settings);
}

}  // namespace xdna_gemm::cpu
