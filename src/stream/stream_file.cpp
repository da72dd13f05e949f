// The compiler has written streams both as raw words and as hex lines, under the same file names.
#include "src/stream/stream_file.hpp"

#include <algorithm>
#include <bit>
#include <charconv>

#include "src/io/complaints.hpp"
#include "xdna_gemm/file.hpp"

namespace xdna_gemm {
namespace {

static_assert(std::endian::native == std::endian::little);

// Raw words start with the major version, which is no character of any text.
bool is_raw(std::string_view start) { return !start.empty() && static_cast<unsigned char>(start[0]) < '\t'; }

std::vector<std::uint32_t> raw_words(std::string_view bytes, const std::filesystem::path& path) {
  if (bytes.size() % word_bytes != 0) {
    fail(ErrorCode::bad_file, "{} has {} bytes, which are not whole words: it is cut short, or not a stream",
         path.string(), bytes.size());
  }
  std::vector<std::uint32_t> words(bytes.size() / word_bytes);
  std::ranges::copy(bytes, reinterpret_cast<char*>(words.data()));
  return words;
}

std::string_view trimmed(std::string_view line) {
  constexpr std::string_view blanks = " \t";
  line.remove_prefix(std::min(line.find_first_not_of(blanks), line.size()));
  return line.substr(0, line.find_last_not_of(blanks) + 1);
}

std::optional<std::uint32_t> parse_hex(std::string_view text) {
  if (text.starts_with("0x") || text.starts_with("0X")) text.remove_prefix(2);
  std::uint32_t word = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), word, 16);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return word;
}

std::vector<std::uint32_t> hex_words(std::string_view text, const std::filesystem::path& path) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  std::vector<std::uint32_t> words;
  for (std::size_t number = 1; !text.empty(); ++number) {
    const std::size_t end = std::min(text.find_first_of("\r\n"), text.size());
    const std::string_view line = trimmed(text.substr(0, end));
    text.remove_prefix(end);
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(1, text.size()));
    if (line.empty()) continue;
    const auto word = parse_hex(line);
    if (!word) {
      fail(ErrorCode::bad_file,
           "{} is not an instruction stream: line {} is not a 32-bit hex word in UTF-8; use the insts.bin or "
           "insts.txt that the compiler wrote",
           path.string(), number);
    }
    words.push_back(*word);
  }
  return words;
}

}  // namespace

std::vector<std::uint32_t> parse_stream_file(std::string_view contents, const std::filesystem::path& path) {
  if (is_raw(contents)) return raw_words(contents, path);
  for (const std::string_view other_kind : {"\177ELF", "xclbin2", "version "}) {
    if (contents.starts_with(other_kind)) io::fail_wrong_kind(path, contents, "an instruction stream");
  }
  return hex_words(contents, path);
}

std::vector<std::uint32_t> read_stream_file(const std::filesystem::path& path) {
  const InputFile file(path);
  file.check_size(file.size_bytes() > 0 && is_raw(file.read(0, 1)) ? max_stream_bytes
                                                                   : max_stream_file_bytes);
  return parse_stream_file(file.read(0, file.size_bytes()), path);
}

void write_stream_file(const std::filesystem::path& path, std::span<const std::uint32_t> words) {
  AtomicWriter writer(path);
  writer.write(std::as_bytes(words));
  writer.commit();
}

}  // namespace xdna_gemm
