// What `plan`, `manifest`, `estimate` and `validate` are asked about: shapes, a model or a manifest.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "common/hub.hpp"
#include "gemm/commands.hpp"
#include "gemm/products.hpp"

namespace xdna_gemm::cli {

struct Target {
  enum class Kind {
    shapes,
    named_model,
    config,    // a config.json, or its folder
    manifest,  // or a bundle's folder
  };

  Kind kind{};
  std::string name = {};  // or the path; empty for shapes
  std::vector<Shape> shapes = {};

  // Those that no output may replace.
  std::vector<std::filesystem::path> files() const;
};

// From a command's positional arguments. None mean the flags' model, which is gpt2 by default. A model's name
// wins over a folder of that name; ./gpt2 is the folder. A hub name gives the folder to which its `files`
// were fetched, or with none stays a name. Throws for flags that do not apply to the target.
Target find_target(const std::vector<std::string>& words, const ModelFlags& flags,
                   std::optional<ModelFiles> files = ModelFiles::config);

// Throws if any was given, since they do not apply to `subject`.
void refuse_model_flags(const ModelFlags& flags, std::string_view subject);

// A training step's products that an NPU could take. An adapter's own stay on the CPU.
struct TrainingStep {
  std::vector<Product> products = {};
  std::optional<ModelDescription> model = {};
  Index tokens = 0;  // with a model
  std::optional<Manifest> manifest = {};
};

// The design decides whether a batch runs as two passes.
TrainingStep training_step(const Target& target, const ModelFlags& flags, const DesignFlags& design);
TrainingStep training_step(ModelDescription model, const ModelFlags& flags, const Design& design);

// The enabled family that is home to most of the products' work.
const Family& main_family(const Manifest& manifest, std::span<const Product> products);

// `flags`, with what they leave open taken from a manifest's design. Naming a design, a device, a format or a
// dataflow chooses the geometry afresh.
DesignFlags with_defaults(DesignFlags flags, const Design& listed);

// The same for any step.
DesignFlags with_defaults(const DesignFlags& flags, const TrainingStep& step);

}  // namespace xdna_gemm::cli
