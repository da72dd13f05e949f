#include "xdna_gemm/context.hpp"

#include <array>
#include <utility>

#include "src/base/names.hpp"
#include "src/front/engine.hpp"
#include "src/front/operands.hpp"
#include "src/front/turns.hpp"
#include "src/runtime/fork_guard.hpp"
#include "src/runtime/team.hpp"
#include "support/fail.hpp"
#include "xdna_gemm/check_gemm.hpp"

namespace xdna_gemm {
namespace {

constexpr EnumNames<Backend, 5> backend_names{"backend", {"cpu", "exact", "sim", "xrt", "auto"}};
constexpr EnumNames<Activation, 7> activation_names{
    "activation", {"none", "gelu", "relu", "silu", "gelu_backward", "relu_backward", "silu_backward"}};

// The epilogue alone, for a product with no terms.
void finish_without_product(Output output, CpuTarget target) {
  static constexpr std::array<float, 1024> zeros{};
  output.epilogue.alpha = 1;  // an infinite alpha times no terms is still nothing
  const Finish finish = finish_for(target);
  for (Index col = 0; col < output.c.cols(); col += std::ssize(zeros)) {
    const Index width = std::min(std::ssize(zeros), output.c.cols() - col);
    finish({zeros.data(), output.c.rows(), width, 0, 1}, 0, col, output);
  }
}

bool has_terms(const detail::Product& product) {
  return product.a.cols() > 0 && product.output.epilogue.alpha != 0 && !product.output.c.empty();
}

void check_product(const detail::Product& product) {
  const InputView a = product.a;
  const InputView c = product.output.c;
  const InputView b = product.b;
  if (a.cols() != b.rows() || c.rows() != a.rows() || c.cols() != b.cols()) {
    fail(ErrorCode::invalid_argument,
         "cannot multiply A ({}x{}) by B ({}x{}) into C ({}x{}): they must be MxK, KxN and MxN; "
         "is a transposed() missing?",
         a.rows(), a.cols(), b.rows(), b.cols(), c.rows(), c.cols());
  }
  check_outputs(product.output);
  if (!has_terms(product)) return;
  check_input("A", a);
  check_input("B", b);
  check_apart(product.output, "A", a);
  check_apart(product.output, "B", b);
}

enum class Return { when_complete, when_submitted };

std::shared_ptr<detail::InFlight> run(detail::Engine& engine, const detail::Product& product, Return when) {
  check_product(product);
  const ForkGuard whole;
  const DefaultFloatEnvironment environment;
  engine.throw_dropped_fault();
  const detail::Product touched = has_terms(product) ? product : detail::Product{.output = product.output};
  engine.clear_way_for(touched);
  engine.settings.cache->check(touched.a);
  engine.settings.cache->check(touched.b);
  mark_written(product.output);
  if (!has_terms(product)) {
    finish_without_product(product.output, engine.settings.target);
    return nullptr;
  }
  if (when == Return::when_submitted) return engine.submit(product);
  engine.multiply(product);
  return nullptr;
}

// `exact` has nothing to wait for, but must take the same turns as the NPU to give its bits.
bool ends_turns(const detail::Engine& engine) { return engine.settings.backend != Backend::cpu; }

void await_product(detail::Engine& engine, const std::shared_ptr<detail::InFlight>& product) {
  if (ends_turns(engine)) end_turn();
  if (!product) return;
  const ForkGuard whole;
  const DefaultFloatEnvironment environment;
  engine.wait(*product);
}

void run_to_end(detail::Engine& engine, const detail::Product& product) {
  if (ends_turns(engine) && detail::is_taking_turns())
    return await_product(engine, run(engine, product, Return::when_submitted));
  run(engine, product, Return::when_complete);
}

template <class T>
MatrixView<T> moved(MatrixView<T> view, Index elements) {
  if (view.data != nullptr) view.data += elements;
  return view;
}

BatchItem batch_item(BatchItem item, Index index, BatchStrides strides) {
  item.a = item.a.visit([&](auto view) { return InputView(moved(view, index * strides.a)); });
  item.b = item.b.visit([&](auto view) { return InputView(moved(view, index * strides.b)); });
  item.c = moved(item.c, index * strides.c);
  item.epilogue.pre_activation = moved(item.epilogue.pre_activation, index * strides.c);
  return item;
}

template <class ItemAt>
void run_batch(const Context& context, Index count, const ItemAt& item_at) {
  for (Index i = 0; i < count; ++i) {
    const BatchItem item = item_at(i);
    try {
      check_product({item.a, item.b, {item.c, item.epilogue}});
    } catch (const Error& error) {
      fail(error.code(), "product {} of the batch: {}", i, error.what());
    }
  }
  std::array<Pending, 8> recent;  // more than the NPU's queue holds
  try {
    for (Index i = 0; i < count; ++i) {
      const BatchItem item = item_at(i);
      Pending& slot = recent[i % recent.size()];
      slot.wait();
      slot = context.submit(item.a, item.b, item.c, item.epilogue);
    }
    for (Pending& pending : recent) pending.wait();
  } catch (...) {
    for (Pending& pending : recent) {
      try {
        pending.wait();
      } catch (...) {  // NOLINT(bugprone-empty-catch): the first fault speaks for the whole batch
      }
    }
    throw;
  }
}

}  // namespace

std::string_view to_string(Backend backend) { return backend_names.name(backend); }
Backend parse_backend(std::string_view name) { return backend_names.parse(name); }
Activation parse_activation(std::string_view name) { return activation_names.parse(name); }
std::string_view version() { return XDNA_GEMM_VERSION; }

void check_gemm(InputView a, InputView b, MatrixView<float> c, const Epilogue& epilogue) {
  check_product({a, b, {c, epilogue}});
}

void check_gemm(InputView a, InputView b, Bf16Output c, const Epilogue& epilogue) {
  check_product({a, b, {c.view, epilogue}});
}

Pending::Pending() = default;
Pending::Pending(std::shared_ptr<detail::Engine> engine, std::shared_ptr<detail::InFlight> product)
    : engine_(std::move(engine)), product_(std::move(product)) {}
Pending::Pending(Pending&&) noexcept = default;

Pending& Pending::operator=(Pending&& other) noexcept {
  Pending taken(std::move(other));  // it leaves with this one's product, and waits for it
  std::swap(engine_, taken.engine_);
  std::swap(product_, taken.product_);
  return *this;
}

Pending::~Pending() {
  const std::shared_ptr<detail::Engine> engine = engine_;
  try {
    wait();
  } catch (...) {
    const ForkGuard whole;
    engine->drop_fault(std::current_exception());
  }
}

void Pending::wait() {
  if (const auto engine = std::exchange(engine_, nullptr))
    await_product(*engine, std::exchange(product_, nullptr));
}

Context::Context() : Context(ContextOptions{}) {}
Context::Context(const ContextOptions& options) {
  const ForkGuard whole;
  engine_ = detail::make_engine(detail::resolve(options));
}

void Context::gemm(InputView a, InputView b, MatrixView<float> c, const Epilogue& epilogue) const {
  run_to_end(*engine_, {a, b, {c, epilogue}});
}

void Context::gemm(InputView a, const PackedMatrix& b, MatrixView<float> c, const Epilogue& epilogue) const {
  run_to_end(*engine_, {a, own_view(b), {c, epilogue}});
}

void Context::gemm(InputView a, InputView b, Bf16Output c, const Epilogue& epilogue) const {
  run_to_end(*engine_, {a, b, {c.view, epilogue}});
}

void Context::gemm(InputView a, const PackedMatrix& b, Bf16Output c, const Epilogue& epilogue) const {
  run_to_end(*engine_, {a, own_view(b), {c.view, epilogue}});
}

Pending Context::submit(InputView a, InputView b, MatrixView<float> c, const Epilogue& epilogue) const {
  return {engine_, run(*engine_, {a, b, {c, epilogue}}, Return::when_submitted)};
}

Pending Context::submit(InputView a, const PackedMatrix& b, MatrixView<float> c,
                        const Epilogue& epilogue) const {
  return {engine_, run(*engine_, {a, own_view(b), {c, epilogue}}, Return::when_submitted)};
}

Pending Context::submit(InputView a, InputView b, Bf16Output c, const Epilogue& epilogue) const {
  return {engine_, run(*engine_, {a, b, {c.view, epilogue}}, Return::when_submitted)};
}

Pending Context::submit(InputView a, const PackedMatrix& b, Bf16Output c, const Epilogue& epilogue) const {
  return {engine_, run(*engine_, {a, own_view(b), {c.view, epilogue}}, Return::when_submitted)};
}

void Context::gemm_batch(std::span<const BatchItem> items) const {
  run_batch(*this, std::ssize(items), [&](Index i) { return items[i]; });
}

void Context::gemm_batch(const BatchItem& first, Index count, BatchStrides strides) const {
  if (count < 0 || count > max_dimension)
    fail(ErrorCode::invalid_argument, "a batch cannot hold {} products: use 0 to {}", count, max_dimension);
  for (const Index stride : {strides.a, strides.b, strides.c}) check_stride("the batch", count, stride);
  run_batch(*this, count, [&](Index i) { return batch_item(first, i, strides); });
}

Backend Context::backend() const { return engine_->settings.backend; }
std::string_view Context::backend_reason() const { return engine_->settings.reason; }

// Whatever takes an engine's lock keeps fork() out meanwhile.
std::vector<FamilyUse> Context::families_used() const {
  const ForkGuard whole;
  return engine_->families_used();
}

std::vector<ShareChoice> Context::share_choices() const {
  const ForkGuard whole;
  return engine_->share_choices();
}

void Context::keep_share_choices(std::span<const ShareChoice> choices) const {
  const ForkGuard whole;
  engine_->keep_share_choices(choices);
}

Counters Context::counters() const {
  const ForkGuard whole;
  return engine_->counters();
}

std::size_t Context::scratch_bytes() const {
  const ForkGuard whole;
  return engine_->scratch_bytes();
}

std::optional<double> Context::npu_share() const { return engine_->settings.npu_share; }
const Design& Context::design() const { return engine_->settings.design; }
int Context::threads() const { return engine_->settings.threads; }
std::string_view Context::cpu_target() const { return engine_->settings.target.name(); }

}  // namespace xdna_gemm
