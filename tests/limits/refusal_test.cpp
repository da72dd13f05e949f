// Input just past each limit in docs/limits.md. The figures are that page's, and not the code's constants.
#include <sys/mman.h>

#include "tests/limits/memory_cap.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/scratch_folder.hpp"
#include "tests/support/tiny_tokenizer.hpp"
#include "text/dataset.hpp"
#include "train/model_folder.hpp"
#include "train/settings.hpp"
#include "xdna_gemm/context.hpp"
#include "xdna_gemm/manifest.hpp"
#include "xdna_gemm/npy.hpp"
#include "xdna_gemm/safetensors.hpp"
#include "xdna_gemm/stream.hpp"
#include "xdna_gemm/xclbin.hpp"

namespace xdna_gemm {
namespace {

using namespace std::string_literals;
using test::MemoryCap;

constexpr std::uint64_t mebibyte = 1 << 20;

// The cap is below the size of each oversized file, so none of them can have been read.
struct Capped : test::ScratchFolder {
  MemoryCap cap{3 * mebibyte};

  // The rest is a hole, which takes no room on the disk.
  std::filesystem::path sparse(std::string_view name, std::string_view start, std::uint64_t bytes) const {
    std::filesystem::resize_file(file(name, start), bytes);
    return *this / name;
  }

  finetune::Tokenizer tokenizer() const {
    test::write_tiny_tokenizer(path());
    return finetune::Tokenizer(path());
  }

  void write_config(std::string_view fields) const {
    file("config.json", fmt::format(R"({{"model_type": "gpt2", {}}})", fields));
  }
};

std::vector<finetune::Token> read_tokens(const std::filesystem::path& file,
                                         const finetune::Tokenizer& tokenizer) {
  return read_dataset(file, tokenizer, finetune::ChatTemplate(file.parent_path(), tokenizer)).tokens;
}

std::string repeated(std::string_view text, int count) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

TEST_CASE_FIXTURE(Capped, "the cap holds") {
  CHECK(mmap(nullptr, 4 * mebibyte, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED);
}

TEST_CASE_FIXTURE(Capped, "a shape past a limit is refused") {
  constexpr Index side = Index{1} << 20;
  CHECK_ERROR(Matrix<float>(1, Index{1} << 31), "2147483647 a side");
  CHECK_ERROR(Matrix<float>(side, side + 1), "1099511627776 elements");
  CHECK_ERROR(Context({.threads = 1025}), "1024");
  float value = 0;
  const MatrixView<const float> vast{&value, side, side + 1, 0, 0};
  const Context context;
  CHECK_ERROR(context.pack(vast), "too large");
  CHECK_ERROR(context.gemm(vast, vast.transposed(), row_major(&value, side, side)), "too large");
  CHECK_ERROR(make_plan({side, side, side}), "at most 1048576");
  const ProblemRequest within_a_plans_limit{.shape = {side / 8, side / 8, side / 2}};
  CHECK_ERROR(make_manifest({&within_a_plans_limit, 1}), "at most 16384");
}

TEST_CASE_FIXTURE(Capped, "an xclbin past its limit is refused") {
  CHECK_ERROR(read_xclbin(sparse("big.xclbin", "xclbin2", 32 * mebibyte + 1)), "33554432");
}

TEST_CASE_FIXTURE(Capped, "a matrix file past a limit or longer than its bytes is refused") {
  CHECK_ERROR(read_npy(sparse("a", "\x93NUMPY\2\0\1\0\1\0"s, 8 * mebibyte)),
              "65537 bytes: the limit is 65536");
  CHECK_ERROR(read_npy(file(
                  "a", "\x93NUMPY\1\0\x3d\0{'descr':'<f4','fortran_order':False,'shape':(99999,99999)}  "s)),
              "truncated");
  CHECK_ERROR(SafetensorsReader(sparse("a", "\1\0\0\1\0\0\0\0{"s, 17 * mebibyte)), "the limit is 16777216");
}

TEST_CASE_FIXTURE(Capped, "a stream or a bundle past a limit is refused") {
  CHECK_ERROR(read_stream_file(sparse("a", "", 16 * mebibyte + 4)), "is 16777216");
  CHECK_ERROR(read_stream_file(sparse("a", "0x", 48 * mebibyte + 1)), "is 50331648");
  CHECK_ERROR(decode_stream(std::vector<std::uint32_t>{0x06030100, 0x104, 262145, 16}),
              "limit of 262144 ops");
  CHECK_ERROR(read_manifest(sparse("a", "{", 16 * mebibyte + 1)), "is 16777216");
  CHECK_ERROR(hash_artefact(sparse("a", "", 256 * mebibyte + 1)), "is 268435456");
}

TEST_CASE_FIXTURE(Capped, "an artefact is hashed without being held") {
  // From `head -c 4194305 /dev/zero | sha256sum`.
  CHECK(hash_artefact(sparse("a", "", 4 * mebibyte + 1)).sha256 ==
        "95e441ca65cd41fa01b2a71799e79fd60db59ed34f13af32a91e85f90378676c");
}

TEST_CASE_FIXTURE(Capped, "data or a tokenizer past a limit is refused") {
  const finetune::Tokenizer tiny = tokenizer();
  for (const char* name : {"a.txt", "a.jsonl", "a.bin"}) {
    CHECK_ERROR(read_tokens(sparse(name, "", 1024 * mebibyte + 1), tiny), "is 1073741824");
  }
  file("tokenizer_config.json", R"({"added_tokens_decoder": {"1048576": {"content": "x"}}})");
  CHECK_ERROR(finetune::Tokenizer{path()}, "0 to 1048575");
  sparse("tokenizer.json", "{", 64 * mebibyte + 1);
  CHECK_ERROR(finetune::Tokenizer{path()}, "is 67108864");
}

TEST_CASE_FIXTURE(Capped, "JSON that nests past the limit is refused") {
  const finetune::Tokenizer tiny = tokenizer();
  const auto nested = [](int levels) {
    return R"({"text": "a", "x": )" + repeated("[", levels - 1) + repeated("]", levels - 1) + "}";
  };
  CHECK(read_tokens(file("a.jsonl", nested(128)), tiny).size() == 2);
  for (const int levels : {129, 100'000}) {
    CHECK_ERROR(read_tokens(file("a.jsonl", nested(levels)), tiny), "128 levels");
    CHECK_ERROR(read_manifest(file("config.json", nested(levels))), "128 levels");
    CHECK_ERROR(finetune::read_config(path()), "128 levels");
    file("tokenizer.json", nested(levels));
    CHECK_ERROR(finetune::Tokenizer{path()}, "128 levels");
  }
}

TEST_CASE_FIXTURE(Capped, "the other fields of a JSON line are not kept") {
  const std::string line =
      R"({"ids": [)" + repeated("0,", 140'000) + R"(0], "text": "a", "more": {"text": 1}})";
  CHECK(read_tokens(file("a.jsonl", line), tokenizer()) ==
        std::vector<finetune::Token>{test::tiny_end_of_text, 'a'});
}

TEST_CASE_FIXTURE(Capped, "a model or a run past a limit is refused") {
  sparse("config.json", "{", 4 * mebibyte + 1);
  CHECK_ERROR(finetune::read_config(path()), "is 4194304");
  write_config(R"("n_layer": 1025)");
  CHECK_ERROR(finetune::read_config(path()), "1 to 1024");
  write_config(R"("vocab_size": 4194305)");
  CHECK_ERROR(finetune::read_config(path()), "1 to 4194304");
  write_config(R"("n_layer": 64, "n_embd": 786432)");
  CHECK_ERROR(finetune::read_config(path()), "GB of memory");
  const ModelDescription gpt2 = describe_gpt2({});
  CHECK_ERROR(finetune::check_settings({.steps = 1'000'000'001}, gpt2), "to 1000000000");
  CHECK_ERROR(finetune::check_settings({.steps = 1, .batch = 65537}, gpt2), "to 65536");
  CHECK_ERROR(finetune::check_settings({.steps = 1, .accumulate = 65537}, gpt2), "to 65536");
}

TEST_CASE_FIXTURE(Capped, "a config alone cannot make us allocate a model") {
  write_config(R"("n_layer": 12)");
  SafetensorsWriter(path() / "model.safetensors", {}).commit();
  CHECK_ERROR(finetune::load_weights(path()), "too few for the 124475904 parameters");
}

}  // namespace
}  // namespace xdna_gemm
