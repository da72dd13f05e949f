#include "backends/staged/array.hpp"

#include "backends/staged/known_answer.hpp"
#include "src/dataflow/dataflow.hpp"
#include "src/manifest/bundle.hpp"
#include "support/fail.hpp"
#include "xdna_gemm/xclbin.hpp"

namespace xdna_gemm::staged {
namespace {

// Whether the memory tiles keep B in slots, where one launch might meet what another left.
bool has_slots(const Design& design) { return load_of(design.block(), design).slots.has_value(); }

// Two blocks each way, and the least K at which B is not resident.
Shape least_streamed_launch(const Design& design) {
  const Shape block = design.block();
  Shape launch{2 * block.m, block.k, 2 * block.n};
  while (load_of(launch, design).slots.value().uses > 1) launch.k += block.k;
  return launch;
}

}  // namespace

Array::Array(const Manifest& manifest, const Family& family, Contexts& contexts)
    : manifest_(manifest), family_(family), contexts_(contexts), streams_(manifest, family) {
  for (const BuiltLaunch& build : family.builds) compiled_.push_back(build.launch);
  std::ranges::sort(compiled_, {}, &Shape::flops);
}

void Array::warm_up() { checked_image(compiled_.empty() ? family_.design.block() : compiled_.front()); }

bool Array::can_follow(Shape launch) const {
  return key_for(launch) == running_ && !needs_encoder_check(launch);
}

void Array::start(Shape launch, const LaunchBuffers& buffers) {
  running_ = key_for(launch);
  submit(checked_image(launch), launch, buffers);
}

// Learned from the launch's own stream if the compiler made one, and else from the family's shortest.
Placement Array::placement_for(Shape launch) {
  if (compiled_.empty()) return default_placement(family_.design);
  return streams_.placement(is_compiled(launch) ? launch : compiled_.front());
}

Image Array::image_for(Shape launch) {
  Image image{
      .design = family_.design, .placement = placement_for(launch), .rearms_barrier = serves_every_shape()};
  if (const Artefact* const xclbin = find_artefacts(family_, launch).xclbin) {
    image.xclbin_path = manifest_.path_of(*xclbin);
    image.xclbin = read_sealed_file(manifest_, *xclbin, max_xclbin_bytes);
  }
  return image;
}

void Array::submit(LoadedImage& image, Shape launch, const LaunchBuffers& buffers) {
  const SharedBuffer stream = image.stream(launch, [&] {
    return is_compiled(launch) ? streams_.read(launch)
                               : encode_stream(launch, family_.design, placement_for(launch));
  });
  image.context().start(launch, stream, buffers);
}

LoadedImage& Array::checked_image(Shape launch) {
  const Contexts::Key key = key_for(launch);
  LoadedImage* image = contexts_.find(key);
  if (image == nullptr) image = &contexts_.load(key, image_for(launch));
  if (!manifest_.built()) return *image;
  if (!checked_.contains(key.second)) {
    check_known_answers(*image, first_checks(launch));
    checked_.insert(key.second);
  }
  if (needs_encoder_check(launch)) {
    // Five row blocks use both sets of descriptors and a short last group. No compiled launch has this size.
    const Shape block = family_.design.block();
    Shape tall{5 * block.m, block.k, 2 * block.n};
    while (is_compiled(tall)) tall.k += block.k;
    check_known_answers(*image, {tall});
    encoder_checked_ = true;
  }
  return *image;
}

// Cores that do not re-arm their barrier run each launch with the parameters of the one before, so a context
// that claims every shape is given one K, another, and the first again.
std::vector<Shape> Array::first_checks(Shape launch) const {
  const Shape block = family_.design.block();
  if (!serves_every_shape()) return std::vector(has_slots(family_.design) ? 2 : 1, launch);
  const Shape first = compiled_.front();
  if (has_slots(family_.design)) {
    // B is resident, streamed and resident again. An odd count of tiles leaves the cores on their other
    // buffer.
    return {first,
            {3 * block.m, 3 * block.k, block.n},
            least_streamed_launch(family_.design),
            {2 * block.m, 2 * block.k, 2 * block.n}};
  }
  const auto other = std::ranges::find_if(compiled_, [&](Shape shape) { return shape.k != first.k; });
  const Shape encoded{block.m, first.k == block.k ? 2 * block.k : block.k, block.n};
  return {first, other != compiled_.end() ? *other : encoded, first};
}

void Array::check_known_answers(LoadedImage& image, const std::vector<Shape>& launches) {
  for (std::size_t i = 0; i < launches.size(); ++i) {
    const Shape launch = launches[i];
    const KnownAnswer known(contexts_.driver(), launch, family_.design, ++answers_asked_);
    try {
      submit(image, launch, known.buffers());
      image.context().wait();
      known.check();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::device_fault) throw;
      fail(ErrorCode::device_fault, "family '{}' failed its known-answer test of {}, with {} stream: {}. {}",
           family_.name, to_string(launch), is_compiled(launch) ? "the compiler's" : "an encoded",
           error.what(), advice_after(launch, i == 0));
    }
  }
}

std::string_view Array::advice_after(Shape launch, bool is_first) const {
  if (has_slots(family_.design)) {
    return "This NPU or its compiler may not take the fused dataflow's bytes, rounding or slots as we "
           "expect: "
           "build a bundle with --design paper, which needs none of them";
  }
  if (!is_first) {
    return "K had just changed, so the cores may keep stale parameters: build the bundle again, which "
           "re-arms "
           "their barrier";
  }
  return is_compiled(launch) ? "The xclbin may not be the manifest's design: build the bundle again"
                             : "List every shape in the manifest, so that the compiler makes all the streams";
}

}  // namespace xdna_gemm::staged
