// The compiler has written streams both as raw words and as hex lines, under the same file names.
#include <bit>
#include <charconv>

#include "src/io/complaints.hpp"
#include "xdna_gemm/file.hpp"
#include "xdna_gemm/stream.hpp"

namespace xdna_gemm {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::size_t max_line_bytes = sizeof("0x01234567\r\n") - 1;
constexpr std::size_t max_file_bytes = max_stream_bytes / word_bytes * max_line_bytes;

std::vector<std::uint32_t> raw_words(const InputFile& file) {
  file.check_size(max_stream_bytes);
  if (file.size_bytes() % word_bytes != 0) {
    fail(ErrorCode::bad_file, "{} has {} bytes, which are not whole words: it is cut short, or not a stream",
         file.path().string(), file.size_bytes());
  }
  std::vector<std::uint32_t> words(file.size_bytes() / word_bytes);
  file.read(0, std::as_writable_bytes(std::span(words)));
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

std::vector<std::uint32_t> read_stream_file(const std::filesystem::path& path) {
  const InputFile file(path);
  // Raw words start with the major version, which is no character of any text.
  if (file.size_bytes() > 0 && static_cast<unsigned char>(file.read(0, 1)[0]) < '\t') return raw_words(file);
  const std::string start = file.read(0, std::min<std::uint64_t>(file.size_bytes(), 8));
  for (const std::string_view other_kind : {"\177ELF", "xclbin2", "version "}) {
    if (start.starts_with(other_kind)) io::fail_wrong_kind(file, "an instruction stream");
  }
  file.check_size(max_file_bytes);
  return hex_words(file.read(0, file.size_bytes()), path);
}

void write_stream_file(const std::filesystem::path& path, std::span<const std::uint32_t> words) {
  AtomicWriter writer(path);
  writer.write(std::as_bytes(words));
  writer.commit();
}

}  // namespace xdna_gemm
