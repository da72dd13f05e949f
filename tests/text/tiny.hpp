// The tiny tokenizer in a scratch folder.
#pragma once

#include <doctest/doctest.h>

#include <vector>

#include "tests/support/errors.hpp"
#include "tests/support/scratch_folder.hpp"
#include "tests/support/tiny_tokenizer.hpp"
#include "text/tokenizer.hpp"

namespace finetune::test {

inline constexpr Token e_acute = 265;

using Tokens = std::vector<Token>;

inline constexpr Token eot = xdna_gemm::test::tiny_end_of_text;

struct Tiny {
  xdna_gemm::test::ScratchFolder folder;
  int size = xdna_gemm::test::write_tiny_tokenizer(folder.path());
  Tokenizer tokenizer{folder.path()};
};

}  // namespace finetune::test
