// A model's description in llama.cpp's terms: its settings, and where each of its tensors comes from.
#pragma once

#include <string>
#include <vector>

#include "model/config.hpp"
#include "support/input_json.hpp"

namespace finetune {

// A vector counts as a matrix of one column.
struct GgufTensor {
  std::string name = {};
  std::string module = {};  // that it is read from, unless it has `values`
  std::string kind = "weight";
  Index rows = 0;  // the module's
  Index cols = 1;
  bool is_vector = false;
  bool is_stored_transposed = false;
  bool stays_f32 = is_vector;
  Stretch part = {0, rows};  // the rows that go into the file

  // We turn channel i of a head with channel i + half, and llama.cpp in some models with its neighbour. Then
  // this is the head's size, and its halves are interleaved.
  Index interleaved_rows = 0;
  float offset = 0;  // added to each value, before the factor
  float factor = 1;
  std::vector<double> values = {};
};

struct GgufModel {
  xdna_gemm::InputJson metadata;
  std::vector<GgufTensor> tensors;
  Index context = 0;  // the most tokens for which llama.cpp computes what we do
};

// Refuses a model that llama.cpp would compute differently.
GgufModel describe_for_gguf(const Config& config);

}  // namespace finetune
