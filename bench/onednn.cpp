#include "bench/onednn.hpp"

#include <memory>
#include <oneapi/dnnl/dnnl.hpp>
#include <unordered_map>

namespace xdna_gemm::bench {
namespace {

using Type = dnnl::memory::data_type;

// Ryzen has no AMX, so a machine that has it must not use it. XDNA_GEMM_CPU_TARGET=AVX2 holds the peer back
// too.
dnnl::cpu_isa highest_isa() {
  return Context().cpu_target() == "AVX2" ? dnnl::cpu_isa::avx2 : dnnl::cpu_isa::avx512_core_bf16;
}

const dnnl::engine& engine() {
  static const dnnl::engine cpu =
      (dnnl::set_max_cpu_isa(highest_isa()), dnnl::engine(dnnl::engine::kind::cpu, 0));
  return cpu;
}

dnnl::memory::desc describe(MatrixView<const float> view, Type type) {
  return {{view.rows, view.cols}, type, {view.row_stride, view.col_stride}};
}

dnnl::memory wrap(MatrixView<const float> view) {
  return {describe(view, Type::f32), engine(), const_cast<float*>(view.data)};
}

// Temporaries are shared by all the calls that need the same size, as a framework's allocator would have it.
class Temporaries {
 public:
  dnnl::memory get(int use, const dnnl::memory::desc& layout) {
    dnnl::memory& owner = owners_.try_emplace({use, layout.get_size()}, layout, engine()).first->second;
    return {layout, engine(), owner.get_data_handle()};
  }

 private:
  std::map<std::pair<int, std::size_t>, dnnl::memory> owners_;
};

class Matmul {
 public:
  Matmul(const Call& call, OneDnnInputs inputs, Temporaries& temporaries) {
    arguments_[DNNL_ARG_DST] = wrap(call.c);
    dnnl::memory::desc bias;
    if (!call.bias.empty()) {
      bias = (arguments_[DNNL_ARG_BIAS] = wrap(row_major(call.bias.data(), 1, call.c.cols))).get_desc();
    }
    dnnl::primitive_attr attributes;
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    if (call.accumulates) {
      dnnl::post_ops add_to_c;
      add_to_c.append_sum();
      attributes.set_post_ops(add_to_c);
    }
    const Type type = onednn_has_bf16() ? Type::bf16 : Type::f32;
    const bool packs = inputs == OneDnnInputs::packed_weights;
    const dnnl::memory::desc weights =
        packs ? dnnl::memory::desc({call.b.rows, call.b.cols}, type, dnnl::memory::format_tag::any)
              : describe(call.b, type);
    const dnnl::matmul::primitive_desc choice(engine(), describe(call.a, type), weights, bias,
                                              describe(call.c, Type::f32), attributes);
    matmul_ = dnnl::matmul(choice);
    arguments_[DNNL_ARG_SCRATCHPAD] = temporaries.get(DNNL_ARG_SCRATCHPAD, choice.scratchpad_desc());

    const auto add_input = [&](int argument, dnnl::memory source, const dnnl::memory::desc& wanted) {
      dnnl::memory& input = arguments_[argument];
      if (source.get_desc() == wanted) {
        input = source;
      } else if (inputs == OneDnnInputs::converted || (packs && argument == DNNL_ARG_SRC)) {
        input = temporaries.get(argument, wanted);
        conversions_.push_back({dnnl::reorder(source, input), source, input});
      } else {
        input = dnnl::memory(wanted, engine());
        dnnl::reorder(source, input).execute(stream_, source, input);
      }
    };
    add_input(DNNL_ARG_SRC, wrap(call.a), choice.src_desc());
    add_input(DNNL_ARG_WEIGHTS, wrap(call.b), choice.weights_desc());
  }

  void operator()() {
    for (auto& [reorder, from, to] : conversions_) reorder.execute(stream_, from, to);
    matmul_.execute(stream_, arguments_);
    stream_.wait();
  }

 private:
  struct Conversion {
    dnnl::reorder reorder;
    dnnl::memory from;
    dnnl::memory to;
  };

  dnnl::stream stream_{engine()};
  dnnl::matmul matmul_;
  std::unordered_map<int, dnnl::memory> arguments_;
  std::vector<Conversion> conversions_;
};

}  // namespace

bool onednn_has_bf16() {
  engine();  // it sets the highest instruction set, which must come first
  return dnnl::get_effective_cpu_isa() == dnnl::cpu_isa::avx512_core_bf16;
}

Contender onednn(OneDnnInputs inputs) {
  return [inputs, temporaries = std::make_shared<Temporaries>()](const Call& call) -> Task {
    return Matmul(call, inputs, *temporaries);
  };
}

}  // namespace xdna_gemm::bench
