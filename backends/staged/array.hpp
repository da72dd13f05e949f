// One kernel family on the device: for a launch shape it finds the context and the instruction stream, and it
// trusts neither until they have given a known answer.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "backends/staged/compiled_streams.hpp"
#include "backends/staged/contexts.hpp"
#include "xdna_gemm/manifest.hpp"

namespace xdna_gemm::staged {

class Array {
 public:
  // A manifest that is not built runs only on the simulator, with our own streams and placement.
  Array(const Manifest& manifest, const Family& family, Contexts& contexts);

  // Loads and checks a context now, so that a bad bundle or device shows at once.
  void warm_up();

  // Whether the launch can join those in flight, with no change of context and no known-answer test.
  bool can_follow(Shape launch) const;

  // Both report a failed launch by ErrorCode::device_fault.
  void start(Shape launch, const LaunchBuffers& buffers);
  void wait() { contexts_.find(running_)->context().wait(); }

  // Closes the latest launch's context, so that the next gets a new one.
  void close() { contexts_.drop(running_); }

 private:
  bool serves_every_shape() const { return !manifest_.built() || (family_.xclbin && family_.rearms_barrier); }
  Contexts::Key key_for(Shape launch) const {
    return {family_.name, serves_every_shape() ? Shape{} : launch};
  }
  bool is_compiled(Shape launch) const { return find_artefacts(family_, launch).stream != nullptr; }

  bool needs_encoder_check(Shape launch) const {
    return manifest_.built() && serves_every_shape() && !is_compiled(launch) && !encoder_checked_;
  }

  Placement placement_for(Shape launch);
  Image image_for(Shape launch);
  LoadedImage& checked_image(Shape launch);
  std::vector<Shape> first_checks(Shape launch) const;
  void check_known_answers(LoadedImage& image, const std::vector<Shape>& launches);
  std::string_view advice_after(Shape launch, bool is_first) const;
  void submit(LoadedImage& image, Shape launch, const LaunchBuffers& buffers);

  const Manifest& manifest_;
  const Family& family_;
  Contexts& contexts_;
  CompiledStreams streams_;
  std::vector<Shape> compiled_;  // smallest first
  std::set<Shape> checked_;      // of the contexts' keys
  bool encoder_checked_ = false;
  unsigned answers_asked_ = 0;
  Contexts::Key running_;
};

}  // namespace xdna_gemm::staged
