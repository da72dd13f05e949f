// GPT-2's forward pass as the paper states it: scalar, in f64, and found by tensor name. It shares no code
// with the model under test.
#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <string>
#include <vector>

#include "model/model.hpp"

namespace finetune::test {

class PlainGpt2 {
 public:
  using Vector = std::vector<double>;

  explicit PlainGpt2(const Parameters& weights) : config_(weights.config()) {
    for (const NamedTensor& tensor : weights.tensors()) {
      std::vector<Vector>& copy = tensors[tensor.name];
      copy.assign(tensor.values.rows, Vector(tensor.values.cols));
      for (Index i = 0; i < tensor.values.rows; ++i) {
        for (Index j = 0; j < tensor.values.cols; ++j) copy[i][j] = tensor.values(i, j);
      }
    }
  }

  // [position][vocabulary], for one sequence.
  std::vector<Vector> logits(std::span<const Token> tokens) {
    std::vector<Vector> stream;
    for (const Token token : tokens)
      stream.push_back(plus(tensors["wte.weight"][token], tensors["wpe.weight"][stream.size()]));
    for (Index layer = 0; layer < config_.layers(); ++layer) {
      const std::string prefix = "h." + std::to_string(layer) + ".";
      std::vector<Vector> qkv;
      for (Vector& x : stream) {
        qkv.push_back(linear(prefix + "attn.c_attn", norm(prefix + "ln_1", x)));
        x = plus(x, linear(prefix + "attn.c_proj", attend(qkv)));
        Vector hidden = linear(prefix + "mlp.c_fc", norm(prefix + "ln_2", x));
        for (double& h : hidden)
          h *= (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (h + 0.044715 * h * h * h))) / 2;
        x = plus(x, linear(prefix + "mlp.c_proj", hidden));
      }
    }
    for (Vector& x : stream) {
      const Vector last = norm("ln_f", x);
      x.clear();
      for (const Vector& embedding : tensors["wte.weight"])
        x.push_back(dot(last.data(), embedding.data(), config_.channels));
    }
    return stream;
  }

  double loss(const Batch& batch) {
    double total = 0;
    for (const Stretch& sequence : batch.sequences) {
      const std::vector<Vector> all =
          logits(std::span(batch.inputs).subspan(sequence.begin, sequence.size()));
      for (Index t = 0; t < sequence.size(); ++t)
        total -= std::log(softmax(all[t])[batch.targets[sequence.begin + t]]);
    }
    return total / static_cast<double>(batch.inputs.size());
  }

  std::map<std::string, std::vector<Vector>> tensors;

 private:
  static double dot(const double* a, const double* b, Index count) {
    double sum = 0;
    for (Index i = 0; i < count; ++i) sum += a[i] * b[i];
    return sum;
  }

  static Vector plus(Vector a, const Vector& b) {
    for (std::size_t i = 0; i < a.size(); ++i) a[i] += b[i];
    return a;
  }

  static Vector softmax(Vector x) {
    double total = 0;
    for (double& value : x) total += value = std::exp(value);
    for (double& value : x) value /= total;
    return x;
  }

  Vector linear(const std::string& name, const Vector& x) {
    Vector y = tensors[name + ".bias"][0];
    const std::vector<Vector>& weight = tensors[name + ".weight"];
    for (std::size_t i = 0; i < x.size(); ++i) {
      for (std::size_t j = 0; j < y.size(); ++j) y[j] += x[i] * weight[i][j];
    }
    return y;
  }

  Vector norm(const std::string& name, Vector x) {
    const auto count = static_cast<double>(x.size());
    const double mean = dot(x.data(), Vector(x.size(), 1).data(), config_.channels) / count;
    for (double& value : x) value -= mean;
    const double deviation =
        std::sqrt(dot(x.data(), x.data(), config_.channels) / count + config_.norm_epsilon);
    const Vector& gain = tensors[name + ".weight"][0];
    for (std::size_t i = 0; i < x.size(); ++i) x[i] *= gain[i] / deviation;
    return plus(x, tensors[name + ".bias"][0]);
  }

  // For the last position so far.
  Vector attend(const std::vector<Vector>& qkv) const {
    const Index channels = config_.channels;
    const Index size = channels / config_.blocks[0].attention.heads;
    Vector output(channels);
    for (Index head = 0; head < channels; head += size) {
      Vector scores(qkv.size());
      for (std::size_t t = 0; t < qkv.size(); ++t)
        scores[t] = dot(&qkv.back()[head], &qkv[t][channels + head], size) / std::sqrt(size);
      scores = softmax(scores);
      for (std::size_t t = 0; t < qkv.size(); ++t) {
        for (Index i = head; i < head + size; ++i) output[i] += scores[t] * qkv[t][2 * channels + i];
      }
    }
    return output;
  }

  Config config_;
};

}  // namespace finetune::test
