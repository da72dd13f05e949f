// model-pass FOLDER FORMAT SEQUENCE...
// Runs the model in FOLDER forwards and backwards once, with the adapter in FOLDER/adapter if there is one.
// It prints the loss, and leaves logits.npy and gradients.safetensors there. A sequence is its tokens with
// spaces between, and one that is not to be scored has a ~ before it.

#include <algorithm>
#include <iterator>
#include <sstream>

#include "model/model.hpp"
#include "train/adapter.hpp"
#include "train/model_folder.hpp"
#include "xdna_gemm/npy.hpp"

namespace {

void add_sequence(finetune::Batch& batch, const std::string& text) {
  std::istringstream stream(text);
  std::vector<std::string> words{std::istream_iterator<std::string>(stream), {}};
  std::vector<finetune::Token> tokens(words.size());
  std::ranges::transform(words, tokens.begin(),
                         [](const std::string& word) { return std::stoi(word.substr(word.find('~') + 1)); });
  const std::size_t first = batch.targets.size();
  batch.add(tokens);
  for (std::size_t i = 1; i < words.size(); ++i) {
    if (words[i].starts_with('~')) batch.targets[first + i - 1] = finetune::unscored;
  }
}

}  // namespace

int main(int argc, char** argv) {
  using namespace finetune;
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const std::filesystem::path folder = arguments.at(0);
  const xdna_gemm::Context context({.design = {.format = xdna_gemm::parse_format(arguments.at(1))}});
  Batch batch;
  for (std::size_t i = 2; i < arguments.size(); ++i) add_sequence(batch, arguments[i]);

  const Parameters weights = load_weights(folder);
  std::optional<Parameters> adapter;
  if (std::filesystem::exists(folder / "adapter"))
    adapter = load_adapter(folder / "adapter", weights.config(), folder);
  Model model(weights, context, adapter ? &*adapter : nullptr);
  const MatrixView<const float> logits = model.logits(batch);
  Matrix<float> copy(logits.rows, logits.cols);
  for (Index row = 0; row < logits.rows; ++row) std::copy_n(&logits(row, 0), logits.cols, &copy(row, 0));
  xdna_gemm::write_npy(folder / "logits.npy", copy);

  Parameters gradients((adapter ? *adapter : weights).layout());
  fmt::print("{}\n", model.backward(batch, gradients));
  save_tensors(gradients, folder / "gradients.safetensors");
}
