// The two ways into a context's cache.
#include "src/cache/snapshot.hpp"
#include "src/front/operands.hpp"
#include "src/runtime/fork_guard.hpp"
#include "support/fail.hpp"
#include "xdna_gemm/context.hpp"

namespace xdna_gemm {

InputView PackedMatrix::view() const {
  if (!snapshot_) return {};
  return transposed_ ? snapshot_->view().transposed() : snapshot_->view();
}

void PackedMatrix::refill(InputView b) {
  if (b.rows() != rows() || b.cols() != cols()) {
    fail(ErrorCode::invalid_argument, "cannot refill a {}x{} packed matrix from a {}x{} one: pack a new one",
         rows(), cols(), b.rows(), b.cols());
  }
  check_input("B", b);
  check_apart("the packed matrix", view(), "B", b);
  const ForkGuard whole;
  const DefaultFloatEnvironment environment;
  if (snapshot_) snapshot_->fill(transposed_ ? b.transposed() : b);
}

InputView Context::own_view(const PackedMatrix& b) const {
  if (b.snapshot_ && b.snapshot_->engine()->settings.cache == engine_->settings.cache) return b.view();
  fail(ErrorCode::invalid_argument, "B was not packed by this context: pack it again with this one");
}

PackedMatrix Context::pack(InputView b) const {
  check_input("B", b);
  const ForkGuard whole;
  engine_->throw_dropped_fault();
  PackedMatrix packed;
  packed.snapshot_ = std::make_shared<detail::Snapshot>(engine_, b);
  packed.refill(b);
  return packed;
}

KeptMatrix Context::keep(InputView matrix, Changes changes) const {
  struct Borrowed {
    Borrowed(std::shared_ptr<detail::Engine> owner, InputView view, Changes how)
        : engine(std::move(owner)), held(*engine->settings.cache, view, how) {}

    std::shared_ptr<detail::Engine> engine;  // first, since copies must go before their driver does
    detail::OperandCache::Held held;
  };
  check_input("the kept matrix", matrix);
  if (changes != Changes::announced && changes != Changes::unannounced && changes != Changes::none) {
    fail(ErrorCode::invalid_argument,
         "there is no kind of changes number {}: use announced, unannounced or none",
         static_cast<int>(changes));
  }
  const ForkGuard whole;
  engine_->throw_dropped_fault();
  KeptMatrix kept;
  kept.held_ = std::make_shared<Borrowed>(engine_, matrix, changes);
  return kept;
}

void Context::refresh(InputView changed) const {
  check_input("the changed matrix", changed);
  const ForkGuard whole;
  const DefaultFloatEnvironment environment;
  detail::OperandCache::mark_stale(changed);  // first, so that it counts whatever is thrown
  engine_->throw_dropped_fault();
  engine_->clear_way_for({.b = changed});
  engine_->settings.cache->convert_now(changed);
}

std::size_t Context::cached_bytes() const { return engine_->settings.cache->bytes(); }

void Context::clear_cache() const {
  const ForkGuard whole;
  engine_->settings.cache->clear();
}

}  // namespace xdna_gemm
