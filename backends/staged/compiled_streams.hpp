// A family's compiled streams. A hash shows only that a file is the one that was sealed, so none is given out
// until it has computed its launch on the simulator, by the routes and cores of its xclbin.
#pragma once

#include <map>

#include "xdna_gemm/manifest.hpp"
#include "xdna_gemm/placement.hpp"

namespace xdna_gemm::staged {

class CompiledStreams {
 public:
  CompiledStreams(const Manifest& manifest, const Family& family) : manifest_(manifest), family_(family) {}

  // The family must have a stream for the launch. Its file is hashed at every read.
  std::vector<std::uint32_t> read(Shape launch);
  const Placement& placement(Shape launch);

 private:
  const Artefact& file_of(Shape launch) const { return *find_artefacts(family_, launch).stream; }
  Placement learn(std::span<const std::uint32_t> words, Shape launch) const;

  const Manifest& manifest_;
  const Family& family_;
  std::map<Shape, Placement> checked_;
};

}  // namespace xdna_gemm::staged
