#include "xdna_gemm/context.hpp"

#include <array>

#include "src/base/fail.hpp"
#include "src/base/names.hpp"
#include "src/front/engine.hpp"
#include "src/front/operands.hpp"
#include "src/runtime/fork_guard.hpp"
#include "src/runtime/team.hpp"

namespace xdna_gemm {
namespace {

constexpr EnumNames<Backend, 5> backend_names{"backend", {"cpu", "exact", "sim", "xrt", "auto"}};

// The epilogue alone, for a product with no terms.
void finish_without_product(Output output, CpuTarget target) {
  static constexpr std::array<float, 1024> zeros{};
  output.epilogue.alpha = 1;  // an infinite alpha times no terms is still nothing
  const Finish finish = finish_for(target);
  const DefaultFloatEnvironment environment;
  for (Index col = 0; col < output.c.cols; col += std::ssize(zeros)) {
    const Index width = std::min(std::ssize(zeros), output.c.cols - col);
    finish({zeros.data(), output.c.rows, width, 0, 1}, 0, col, output);
  }
}

void run(detail::Engine& engine, const detail::Product& product, Index b_rows, Index b_cols) {
  const InputView a = product.a;
  const MatrixView<float> c = product.output.c;
  if (a.cols() != b_rows || c.rows != a.rows() || c.cols != b_cols) {
    fail(ErrorCode::invalid_argument,
         "cannot multiply A ({}x{}) by B ({}x{}) into C ({}x{}): they must be MxK, KxN and MxN; "
         "is a transposed() missing?",
         a.rows(), a.cols(), b_rows, b_cols, c.rows, c.cols);
  }
  check_outputs(product.output);
  if (a.cols() == 0 || product.output.epilogue.alpha == 0 || c.empty()) {
    return finish_without_product(product.output, engine.settings.target);
  }
  check_input("A", a);
  check_input("B", product.b);
  check_apart(product.output, "A", a);
  check_apart(product.output, "B", product.b);
  const ForkGuard whole;
  const DefaultFloatEnvironment environment;
  engine.multiply(product);
}

}  // namespace

std::string_view to_string(Backend backend) { return backend_names.name(backend); }
Backend parse_backend(std::string_view name) { return backend_names.parse(name); }
std::string_view version() { return XDNA_GEMM_VERSION; }

PackedMatrix::PackedMatrix() = default;
PackedMatrix::PackedMatrix(PackedMatrix&&) noexcept = default;
PackedMatrix::~PackedMatrix() = default;

PackedMatrix& PackedMatrix::operator=(PackedMatrix&& other) noexcept {
  operand_ = std::move(other.operand_);  // first, while its engine still lives
  engine_ = std::move(other.engine_);
  return *this;
}

Index PackedMatrix::rows() const { return operand_ ? operand_->rows : 0; }
Index PackedMatrix::cols() const { return operand_ ? operand_->cols : 0; }

void PackedMatrix::refill(InputView b) {
  if (b.rows() != rows() || b.cols() != cols()) {
    fail(ErrorCode::invalid_argument, "cannot refill a {}x{} packed matrix from a {}x{} one: pack a new one",
         rows(), cols(), b.rows(), b.cols());
  }
  check_input("B", b);
  const ForkGuard whole;
  const DefaultFloatEnvironment environment;
  if (!b.empty()) operand_->fill(b);
}

Context::Context() : Context(ContextOptions{}) {}
Context::Context(const ContextOptions& options) : engine_(detail::make_engine(detail::resolve(options))) {}

void Context::gemm(InputView a, InputView b, MatrixView<float> c, const Epilogue& epilogue) const {
  run(*engine_, {a, b, nullptr, {c, epilogue}}, b.rows(), b.cols());
}

void Context::gemm(InputView a, const PackedMatrix& b, MatrixView<float> c, const Epilogue& epilogue) const {
  if (b.engine_ != engine_) {
    fail(ErrorCode::invalid_argument, "B was not packed by this context: pack it again with this one");
  }
  run(*engine_, {a, {}, b.operand_.get(), {c, epilogue}}, b.rows(), b.cols());
}

PackedMatrix Context::pack(InputView b) const {
  check_input("B", b);
  PackedMatrix packed;
  packed.engine_ = engine_;
  packed.operand_ = engine_->make_packed(b.rows(), b.cols());
  packed.refill(b);
  return packed;
}

Backend Context::backend() const { return engine_->settings.backend; }
std::string_view Context::backend_reason() const { return engine_->settings.reason; }
std::vector<FamilyUse> Context::families_used() const { return engine_->families_used(); }
const Design& Context::design() const { return engine_->settings.design; }
int Context::threads() const { return engine_->settings.threads; }
std::string_view Context::cpu_target() const { return engine_->settings.target.name(); }
std::size_t Context::scratch_bytes() const { return engine_->scratch_bytes(); }

}  // namespace xdna_gemm
