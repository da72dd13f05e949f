// A parser under test. libFuzzer drives it through entry.cpp, and the ordinary tests replay its seeds.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace xdna_gemm::fuzz {

struct Target {
  std::string_view name;  // its file is <name>_target.cpp
  // Inputs that the parser accepts.
  std::vector<std::string> (*seeds)();
  // Returns whether the input was accepted. Throws if a property is broken.
  bool (*run)(std::string_view input);
  bool holds_json = false;
};

extern const Target adapter_target, chat_target, checkpoint_target, manifest_target, model_target, npy_target,
    safetensors_target, stream_target, text_target, tokenizer_target, tokens_target, xclbin_target;

inline constexpr const Target* targets[] = {&npy_target,      &safetensors_target, &tokens_target,
                                            &text_target,     &tokenizer_target,   &stream_target,
                                            &manifest_target, &checkpoint_target,  &model_target,
                                            &xclbin_target,   &chat_target,        &adapter_target};

}  // namespace xdna_gemm::fuzz
