#include "text/json_file.hpp"

#include "common.hpp"
#include "src/io/parse_json.hpp"
#include "xdna_gemm/file.hpp"

namespace gpt2 {

using nlohmann::json;

void fail_damaged(const std::filesystem::path& file, std::string_view cause) {
  fail(ErrorCode::bad_file, "{} is damaged: {}. Download or save it again", file.string(), cause);
}

json read_json_object(const std::filesystem::path& file, std::uint64_t max_bytes) {
  const std::string text = xdna_gemm::read_file(file, max_bytes);
  json contents;
  try {
    contents = xdna_gemm::parse_json(text);
  } catch (const xdna_gemm::Error& error) {
    fail_damaged(file, error.what());
  }
  if (!contents.is_object())
    fail_damaged(file, fmt::format("found a JSON {}, expected an object", contents.type_name()));
  return contents;
}

}  // namespace gpt2
