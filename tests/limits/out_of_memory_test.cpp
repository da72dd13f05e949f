// JSON that is within every limit, read with too little memory. Freeing what was read must not need more.
#include <malloc.h>

#include "tests/limits/memory_cap.hpp"
#include "tests/support/scratch_folder.hpp"
#include "tests/support/tiny_tokenizer.hpp"
#include "text/dataset.hpp"
#include "train/model_folder.hpp"
#include "xdna_gemm/error.hpp"
#include "xdna_gemm/manifest.hpp"
#include "xdna_gemm/safetensors.hpp"
#include "xdna_gemm/xdna_gemm.h"

namespace xdna_gemm {
namespace {

// Its tree takes 4 MiB, in a vector that doubles.
std::string many_zeros() {
  std::string list = "[0";
  for (int i = 1; i < 1 << 18; ++i) list += ",0";
  return list + "]";
}

// Raises the cap until memory no longer runs out, so that each large allocation in turn is the one that
// fails.
void check_survives_every_cap(const std::function<void()>& read) {
  mallopt(M_MMAP_THRESHOLD, 1 << 16);  // so that freed memory is unmapped, and the next cap counts from there
  const auto runs_out = [&](rlim_t mebibytes) {
    try {
      const test::MemoryCap cap(mebibytes << 20);
      read();
    } catch (const std::bad_alloc&) {
      return true;
    } catch (const Error& error) {
      return std::string_view(error.what()).find("allow more memory") != std::string_view::npos;
    }
    return false;
  };
  rlim_t mebibytes = 2;
  while (runs_out(mebibytes)) REQUIRE((mebibytes += 2) < 64);
  CHECK(mebibytes > 4);
}

TEST_CASE_FIXTURE(test::ScratchFolder, "a long record is refused when memory runs out") {
  test::write_tiny_tokenizer(path());
  const finetune::Tokenizer tokenizer(path());
  const finetune::ChatTemplate chat(path(), tokenizer);
  std::string text;
  SUBCASE("on a line") { text = R"({"input_ids": )" + many_zeros() + "}"; }
  SUBCASE("in an array") { text = R"([{"input_ids": )" + many_zeros() + "}]"; }
  SUBCASE("as text in a cell") { text = R"({"input_ids": ")" + many_zeros() + "\"}"; }
  const std::filesystem::path data = file("data.jsonl", text);
  check_survives_every_cap([&] { read_dataset(data, tokenizer, chat); });
}

TEST_CASE_FIXTURE(test::ScratchFolder, "a large manifest is refused through the C API when memory runs out") {
  const std::filesystem::path manifest = file("manifest.json", R"({"families": )" + many_zeros() + "}");
  const xdna_gemm_option option{"manifest", manifest.c_str()};
  check_survives_every_cap([&] {
    xdna_gemm_context* context = nullptr;
    const int status = xdna_gemm_context_create(&option, 1, &context);
    if (status == XDNA_GEMM_OUT_OF_MEMORY) throw std::bad_alloc();
    CHECK(status == XDNA_GEMM_BAD_FILE);
  });
}

TEST_CASE_FIXTURE(test::ScratchFolder, "a model's large file is refused when memory runs out") {
  const std::string text = R"({"model_type": "gpt2", "x": {"shape": )" + many_zeros() + "}}";
  test::write_tiny_tokenizer(path());
  SUBCASE("its config") {
    file("config.json", text);
    check_survives_every_cap([&] { read_model_config(path()); });
    check_survives_every_cap([&] { finetune::read_config(path()); });
  }
  SUBCASE("its tokenizer's config") {
    file("tokenizer_config.json", text);
    check_survives_every_cap([&] { finetune::ChatTemplate(path(), finetune::Tokenizer(path())); });
  }
  SUBCASE("its weights' header") {
    const std::string header = R"({"x": {"shape": )" + many_zeros() + "}}";
    std::string length;
    for (int byte = 0; byte < 8; ++byte) length += static_cast<char>(header.size() >> (8 * byte));
    const std::filesystem::path weights = file("model.safetensors", length + header);
    check_survives_every_cap([&] { SafetensorsReader{weights}; });
  }
}

}  // namespace
}  // namespace xdna_gemm
