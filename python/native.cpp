// xdna_gemm._native: the library as it is. The package's Python code gives it its public face, and
// _native.pyi its types.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <array>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "xdna_gemm/check_gemm.hpp"
#include "xdna_gemm/context.hpp"
#include "xdna_gemm/doctor.hpp"
#include "xdna_gemm/error.hpp"
#include "xdna_gemm/golden.hpp"
#include "xdna_gemm/manifest.hpp"
#include "xdna_gemm/named_options.hpp"
#include "xdna_gemm/plan.hpp"

namespace nb = nanobind;
using namespace nb::literals;

namespace xdna_gemm {
namespace {

using Input = nb::ndarray<nb::ro, nb::ndim<2>, nb::device::cpu>;
using Result = nb::ndarray<float, nb::ndim<2>, nb::device::cpu>;
using AnyResult = nb::ndarray<nb::ndim<2>, nb::device::cpu>;  // f32 or bf16
using Bias = nb::ndarray<const float, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Sizes = std::array<Index, 3>;
using Roles = std::vector<std::pair<std::string, Index>>;

class GilRelease {
 public:
  GilRelease() = default;
  GilRelease(const GilRelease&) = delete;
  GilRelease& operator=(const GilRelease&) = delete;

  // Before 3.14, an exiting Python ends a daemon thread that asks for the GIL by unwinding its stack, which
  // aborts in C++. The thread sleeps through the exit instead, as it does in later Pythons.
  ~GilRelease() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      while (true) pause();
    }
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

using WithoutGil = nb::call_guard<GilRelease>;

Shape to_shape(const Sizes& sizes) { return {sizes[0], sizes[1], sizes[2]}; }
nb::tuple to_tuple(const Shape& shape) { return nb::make_tuple(shape.m, shape.k, shape.n); }

template <class T, class Array>
MatrixView<T> array_view(const Array& array) {
  return {static_cast<T*>(array.data()), static_cast<Index>(array.shape(0)),
          static_cast<Index>(array.shape(1)), array.stride(0), array.stride(1)};
}

// NumPy cannot export bf16, so the package hands those bits over as uint16.
template <class Array>
bool holds_bf16(const Array& array) {
  constexpr nb::dlpack::dtype bf16{static_cast<std::uint8_t>(nb::dlpack::dtype_code::Bfloat), 16, 1};
  return array.dtype() == bf16 || array.dtype() == nb::dtype<std::uint16_t>();
}

InputView input_view(const Input& array) {
  if (array.dtype() == nb::dtype<float>()) return array_view<const float>(array);
  if (holds_bf16(array)) return array_view<const Bf16>(array);
  throw nb::type_error("an input must hold float32 or bfloat16");
}

const PackedMatrix& right_operand(const PackedMatrix* b) { return *b; }
InputView right_operand(const Input* b) { return input_view(*b); }
InputView values_of(const PackedMatrix& b) { return b.view(); }
InputView values_of(const Input& b) { return input_view(b); }

// Where a product's result goes. It keeps those arrays alive.
struct Destination {
  AnyResult c;
  float alpha;
  float beta;
  std::optional<Bias> bias;
  Activation activation;
  std::optional<Result> pre_activation;

  Epilogue epilogue() const {
    Epilogue made{.alpha = alpha, .beta = beta, .activation = activation};
    if (bias) made.bias = {bias->data(), bias->size()};
    if (pre_activation) made.pre_activation = array_view<float>(*pre_activation);
    return made;
  }

  template <class Visitor>
  auto visit_c(const Visitor& visitor) const {
    if (c.dtype() == nb::dtype<float>()) return visitor(array_view<float>(c));
    if (holds_bf16(c)) return visitor(array_view<Bf16>(c));
    throw nb::type_error("a result must hold float32 or bfloat16");
  }
};

void construct_destination(Destination* self, const AnyResult& c, float alpha, float beta,
                           const std::optional<Bias>& bias, std::string_view activation,
                           const std::optional<Result>& pre_activation) {
  new (self) Destination{c, alpha, beta, bias, parse_activation(activation), pre_activation};
}

// The product is last, so that it has ended before its arrays are let go.
struct Submitted {
  Destination destination;
  Pending product;
};

template <class B>
void bind_gemm(nb::class_<Context>& context) {
  const auto gemm = [](const Context& self, const Input& a, const B& b, const Destination& to) {
    to.visit_c([&](auto c) { self.gemm(input_view(a), right_operand(&b), c, to.epilogue()); });
  };
  const auto submit = [](const Context& self, const Input& a, const B& b, const Destination& to) {
    Submitted submitted{to};
    const GilRelease unlocked;
    submitted.product =
        to.visit_c([&](auto c) { return self.submit(input_view(a), right_operand(&b), c, to.epilogue()); });
    return submitted;
  };
  const auto check = [](const Input& a, const B& b, const Destination& to) {
    to.visit_c([&](auto c) { check_gemm(input_view(a), values_of(b), c, to.epilogue()); });
  };
  context.def_static("check", check, "a"_a.noconvert(), "b"_a.noconvert(), "to"_a);
  context.def("gemm", gemm, "a"_a.noconvert(), "b"_a.noconvert(), "to"_a, WithoutGil());
  if constexpr (std::is_same_v<B, PackedMatrix>)  // for an A that is a capsule, and so survives no overload
    context.def("gemm_packed", gemm, "a"_a.noconvert(), "b"_a, "to"_a, WithoutGil());
  context.def("submit", submit, "a"_a.noconvert(), "b"_a.noconvert(), "to"_a);
}

nb::tuple counter_fields(const SideCounters& side) {
  return nb::make_tuple(side.products, side.flops, side.staging_seconds, side.waiting_seconds,
                        side.finishing_seconds, side.computing_seconds);
}

using Choices = std::vector<std::pair<Sizes, Index>>;

Choices share_choices(const Context& context) {
  Choices choices;
  for (const auto& [shape, columns] : context.share_choices())
    choices.emplace_back(Sizes{shape.m, shape.k, shape.n}, columns);
  return choices;
}

void keep_share_choices(const Context& context, const Choices& choices) {
  for (const auto& [sizes, columns] : choices)
    context.keep_share_choices(std::array{ShareChoice{to_shape(sizes), columns}});
}

using Options = decltype(DesignFlags::given);

void construct_design(Design* self, const std::optional<std::string>& name, const Options& given) {
  new (self) Design(DesignFlags{name, given}.design());
}

nb::dict design_fields(const Design& design) {
  nb::dict fields;
  for (const DesignOption& option : design_options()) {
    const std::string text = option.get(design);
    using enum DesignOption::Type;
    fields[nb::cast(option.name)] = option.type == number  ? nb::cast(std::stoi(text))
                                    : option.type == shape ? nb::object(to_tuple(parse_shape(text)))
                                                           : nb::cast(text);
  }
  return fields;
}

void construct_context(Context* self, const std::optional<std::string>& backend, const std::string& manifest,
                       const std::string& family, const Design& design, int threads,
                       const std::string& cpu_target, const std::optional<std::string>& npu_share,
                       std::optional<std::size_t> cache_bytes) {
  new (self) Context({.backend = backend ? std::optional(parse_backend(*backend)) : std::nullopt,
                      .manifest = manifest,
                      .family = family,
                      .design = design,
                      .threads = threads,
                      .cpu_target = cpu_target,
                      .npu_share = npu_share ? std::optional(parse_npu_share(*npu_share)) : std::nullopt,
                      .cache_bytes = cache_bytes});
}

KeptMatrix keep(const Context& context, const Input& matrix, bool announced) {
  return context.keep(input_view(matrix), announced ? Changes::announced : Changes::unannounced);
}

nb::tuple plan_fields(const Sizes& problem, const Design& design) {
  const Plan plan = [&] {
    const GilRelease unlocked;
    return make_plan(to_shape(problem), design);
  }();
  nb::list launches;
  for (const Launch& launch : plan.launches) {
    const auto [k_tiles, c_tiles] = launch.runtime_parameters;
    launches.append(
        nb::make_tuple(to_tuple(launch.origin), to_tuple(launch.problem), nb::make_tuple(k_tiles, c_tiles)));
  }
  const auto reason = plan.split_reason ? std::optional(to_string(*plan.split_reason)) : std::nullopt;
  return nb::make_tuple(to_tuple(plan.padded), padding_waste(plan), reason, launches);
}

void write_manifest_of(const std::string& path, const std::vector<std::pair<Sizes, Roles>>& problems,
                       const Design& design, std::string_view toolchain, bool narrow_family) {
  std::vector<ProblemRequest> requests;
  for (const auto& [sizes, roles] : problems) {
    ProblemRequest& request = requests.emplace_back(ProblemRequest{to_shape(sizes)});
    for (const auto& [name, calls] : roles) request.roles.push_back({name, calls});
  }
  write_manifest(prepare_manifest_file(path),
                 make_manifest(requests, {design, parse_toolchain(toolchain), narrow_family}));
}

nb::ndarray<nb::numpy, float> to_array(Matrix<float> matrix) {
  auto* const held = new Matrix<float>(std::move(matrix));
  const nb::capsule owner(held, [](void* pointer) noexcept { delete static_cast<Matrix<float>*>(pointer); });
  return {held->values().data(),
          {static_cast<std::size_t>(held->rows()), static_cast<std::size_t>(held->cols())},
          owner};
}

Operand to_operand(std::string_view name) {
  for (const Operand operand : {Operand::a, Operand::b, Operand::c}) {
    if (name == to_string(operand)) return operand;
  }
  throw Error(ErrorCode::invalid_argument, "unknown operand '" + std::string(name) + "': use A, B or C");
}

void bind_checking(nb::module_& module) {
  using Bytes = nb::ndarray<const std::uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
  nb::class_<DeviceBuffers>(module, "DeviceBuffers")
      .def("__init__",
           [](DeviceBuffers* self, const Sizes& problem, const Design& design, std::string_view c_type) {
             new (self) DeviceBuffers{to_shape(problem), design, parse_element_type(c_type)};
           })
      .def("padded", [](const DeviceBuffers& self) { return to_tuple(self.padded()); })
      .def("pack",
           [](const DeviceBuffers& self, std::string_view operand, const Input& matrix) {
             const std::vector<std::byte> bytes = self.pack(to_operand(operand), input_view(matrix));
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def("unpack", [](const DeviceBuffers& self, std::string_view operand, const Bytes& bytes) {
        return to_array(
            self.unpack(to_operand(operand), std::as_bytes(std::span(bytes.data(), bytes.size()))));
      });
  nb::class_<Golden>(module, "Golden")
      .def(
          "__init__",
          [](Golden* self, const DeviceBuffers& to, std::string_view values, std::uint64_t seed) {
            new (self)
                Golden(make_golden(to.problem, {to.design, to.c_type, parse_golden_inputs(values), seed}));
          },
          WithoutGil())
      .def(
          "__init__",
          [](Golden* self, const DeviceBuffers& to, const Input& a, const Input& b) {
            new (self) Golden(make_golden(input_view(a), input_view(b), {to.design, to.c_type}));
          },
          WithoutGil())
      .def("matrices", [](const Golden& self) {
        return nb::make_tuple(to_array(self.a), to_array(self.b), to_array(self.c));
      });
  module.def(
      "reference_design",
      [](const Options& given, const std::optional<std::string>& name) {
        return reference_design({name, given});
      },
      "given"_a, "name"_a.none());
  module.def(
      "check_product",
      [](const Input& a, const Input& b, const Input& c, const Design& design) {
        return to_json(check_product(input_view(a), input_view(b), input_view(c), design));
      },
      WithoutGil());
  module.def("quantise_bfp16", [](std::string_view operand, const Input& matrix, std::string_view rounding) {
    return to_array(quantise_bfp16(to_operand(operand), input_view(matrix), parse_rounding(rounding)));
  });
}

void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object type = nb::module_::import_("xdna_gemm._errors").attr("Error");
    PyErr_SetObject(type.ptr(), type(error.what(), static_cast<int>(error.code())).ptr());
  }
}

void bind(nb::module_& module) {
  nb::set_leak_warnings(false);  // a context in a global, such as the default one, may outlive the module
  nb::register_exception_translator(translate_error);

  nb::class_<Design>(module, "Design")
      .def("__init__", construct_design, "name"_a.none(), "given"_a)
      .def("fields", design_fields);

  nb::class_<PackedMatrix>(module, "PackedMatrix")
      .def("shape", [](const PackedMatrix& self) { return std::pair(self.rows(), self.cols()); })
      .def("transposed", &PackedMatrix::transposed)
      .def("size_bytes",
           [](const PackedMatrix& self) { return self.rows() * self.cols() * self.view().element_bytes(); })
      .def("refill", [](PackedMatrix& self, const Input& b) { self.refill(input_view(b)); }, WithoutGil());

  const nb::class_<KeptMatrix> kept(module, "KeptMatrix");

  // Without noconvert, nanobind would write the result into a converted copy.
  nb::class_<Destination>(module, "Destination")
      .def("__init__", construct_destination, "c"_a.noconvert(), "alpha"_a, "beta"_a, "bias"_a.none(),
           "activation"_a, "pre_activation"_a.noconvert().none());
  nb::class_<Submitted>(module, "Submitted")
      .def("wait", [](Submitted& self) { self.product.wait(); }, WithoutGil());

  nb::class_<Context> context(module, "Context");
  context
      .def("__init__", construct_context, "backend"_a.none(), "manifest"_a, "family"_a, "design"_a,
           "threads"_a, "cpu_target"_a, "npu_share"_a.none(), "cache_bytes"_a.none())
      .def(
          "pack", [](const Context& self, const Input& b) { return self.pack(input_view(b)); }, WithoutGil())
      .def("keep", keep, "matrix"_a.noconvert(), "announced"_a, WithoutGil())
      .def(
          "refresh", [](const Context& self, const Input& changed) { self.refresh(input_view(changed)); },
          "changed"_a.noconvert(), WithoutGil())
      .def("cached_bytes", &Context::cached_bytes)
      .def("clear_cache", &Context::clear_cache, WithoutGil())
      .def("backend", [](const Context& self) { return to_string(self.backend()); })
      .def("backend_reason", &Context::backend_reason)
      .def("design", [](const Context& self) { return self.design(); })
      .def("counters",
           [](const Context& self) {
             const auto [cpu, npu] = self.counters();
             return nb::make_tuple(counter_fields(cpu), counter_fields(npu));
           })
      .def("share_choices", share_choices)
      .def("keep_share_choices", keep_share_choices)
      .def("threads", &Context::threads)
      .def("cpu_target", &Context::cpu_target);
  bind_gemm<Input>(context);  // first, since an overload that is tried uses up a DLPack capsule
  bind_gemm<PackedMatrix>(context);

  bind_checking(module);
  module.def("plan", plan_fields);
  module.def("write_manifest", write_manifest_of, WithoutGil());
  module.def("cpu_targets", cpu_targets);
  module.def("version", version);
  module.def("xrt_version", xrt_version);
  module.def("xrt_status", xrt_status);
}

}  // namespace
}  // namespace xdna_gemm

NB_MODULE(_native, module) { xdna_gemm::bind(module); }
