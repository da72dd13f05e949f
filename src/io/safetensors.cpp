// A file is the length of a header in 8 bytes, the header in JSON, and the tensors' bytes with no gaps.
#include "xdna_gemm/safetensors.hpp"

#include <algorithm>
#include <functional>
#include <optional>
#include <tuple>
#include <utility>

#include "src/io/complaints.hpp"
#include "src/io/decode.hpp"
#include "support/fail.hpp"
#include "support/input_json.hpp"

namespace xdna_gemm {
namespace {

constexpr std::size_t length_bytes = 8;
constexpr const char* metadata_key = "__metadata__";

struct Entry {
  TensorInfo tensor;
  std::uint64_t begin = 0;  // bytes from the end of the header
  std::uint64_t end = 0;
};

struct Header {
  std::vector<Entry> entries;
  TensorMetadata metadata;
};

std::optional<io::FloatType> float_type(std::string_view dtype) {
  if (dtype == "F32") return io::FloatType::f32;
  if (dtype == "F16") return io::FloatType::f16;
  if (dtype == "BF16") return io::FloatType::bf16;
  return std::nullopt;
}

std::vector<Index> read_sizes(const std::string& name, const InputJson& fields, const char* key) {
  const auto is_size = [](const InputJson& value) {
    return value.is_number_unsigned() && value.get<Index>() >= 0;
  };
  const auto list = fields.find(key);
  if (list == fields.end() || !list->is_array() || !std::all_of(list->begin(), list->end(), is_size)) {
    fail(ErrorCode::bad_file, "tensor {} needs a list of whole numbers below 2^63 as its {}",
         io::excerpt(name), key);
  }
  return list->get<std::vector<Index>>();
}

Entry read_entry(const std::string& name, const InputJson& fields) {
  const auto dtype = fields.find("dtype");
  if (dtype == fields.end() || !dtype->is_string()) {
    fail(ErrorCode::bad_file, "tensor {} has no dtype", io::excerpt(name));
  }
  TensorInfo tensor{name, read_sizes(name, fields, "shape"), dtype->get<std::string>()};
  const std::vector<Index> offsets = read_sizes(name, fields, "data_offsets");
  if (offsets.size() != 2 || offsets[0] > offsets[1]) {
    fail(ErrorCode::bad_file, "tensor {} needs a begin and an end as its data_offsets", io::excerpt(name));
  }
  // Other dtypes are never read, so their width does not matter, and a newer one does no harm.
  const Index count = tensor.element_count();
  const Index found_bytes = offsets[1] - offsets[0];
  if (const auto type = float_type(tensor.dtype);
      type && std::cmp_not_equal(count * size_bytes(*type), found_bytes)) {
    fail(ErrorCode::bad_file, "tensor {} has {} {} elements in {} bytes", io::excerpt(name), count,
         tensor.dtype, found_bytes);
  }
  return {std::move(tensor), static_cast<std::uint64_t>(offsets[0]), static_cast<std::uint64_t>(offsets[1])};
}

// Takes each entry as the parser finishes it, so that stray nesting is refused before it costs any memory.
Header parse_header(std::string_view text) {
  using Event = InputJson::parse_event_t;
  Header header;
  std::string name;
  const auto take_entry = [&](int depth, Event event, InputJson& parsed) {
    if ((event == Event::object_start && depth > 1) || (event == Event::array_start && depth > 2)) {
      fail(ErrorCode::bad_file, "{} is nested too deeply", io::excerpt(name));
    }
    if (depth != 1 || event == Event::object_start) return true;
    if (event == Event::key) {
      name = parsed.get<std::string>();
      return true;
    }
    if (name == metadata_key && event == Event::value && parsed.is_null()) return true;
    if (event != Event::object_end) fail(ErrorCode::bad_file, "{} is not an object", io::excerpt(name));
    if (name == metadata_key) {
      parsed.get_to(header.metadata);
    } else {
      header.entries.push_back(read_entry(name, parsed));
    }
    return false;
  };
  try {
    std::ignore = InputJson::parse(text, take_entry);
  } catch (const InputJson::exception& error) {
    fail(ErrorCode::bad_file, "its JSON is malformed: {}", io::excerpt(error.what()));
  }
  return header;
}

// Leaves the entries sorted by name, and returns the bytes that they cover.
std::uint64_t check_layout(std::vector<Entry>& entries) {
  std::ranges::sort(entries, {}, [](const Entry& entry) { return std::pair(entry.begin, entry.end); });
  std::uint64_t covered = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != covered) {
      fail(ErrorCode::bad_file, "tensor {} {}: it starts at byte {}, not {}", io::excerpt(entry.tensor.name),
           entry.begin < covered ? "overlaps another" : "follows a gap", entry.begin, covered);
    }
    covered = entry.end;
  }
  const auto name = [](const Entry& entry) -> const std::string& { return entry.tensor.name; };
  std::ranges::sort(entries, {}, name);
  if (const auto twin = std::ranges::adjacent_find(entries, {}, name); twin != entries.end()) {
    fail(ErrorCode::bad_file, "tensor {} is listed twice", io::excerpt(twin->tensor.name));
  }
  return covered;
}

std::string read_header_text(const InputFile& file) {
  if (file.size_bytes() <= length_bytes || file.read(length_bytes, 1) != "{") {
    io::fail_wrong_kind(file, "a safetensors file");
  }
  const std::uint64_t length = io::read_unsigned(file, 0, length_bytes);
  if (length > max_safetensors_header_bytes) {
    fail(ErrorCode::bad_file, "{} has a header of {} bytes: the limit is {}", file.path().string(), length,
         max_safetensors_header_bytes);
  }
  return file.read(length_bytes, length);
}

std::string format_header(const std::vector<TensorInfo>& tensors, const TensorMetadata& metadata) {
  InputJson header = InputJson::object();
  if (!metadata.empty()) header[metadata_key] = metadata;
  std::uint64_t offset = 0;
  for (const TensorInfo& tensor : tensors) {
    if (tensor.dtype != "F32" && tensor.dtype != "BF16") {
      fail(ErrorCode::unsupported, "tensor {} is {}, but only F32 and BF16 can be written",
           io::excerpt(tensor.name), tensor.dtype);
    }
    if (tensor.name == metadata_key || header.contains(tensor.name)) {
      fail(ErrorCode::invalid_argument, "the tensor name {} is already taken", io::excerpt(tensor.name));
    }
    const std::uint64_t end =
        offset + tensor.element_count() * (tensor.dtype == "F32" ? sizeof(float) : sizeof(Bf16));
    header[tensor.name] = {{"dtype", tensor.dtype}, {"shape", tensor.shape}, {"data_offsets", {offset, end}}};
    offset = end;
  }
  try {
    return header.dump();
  } catch (const InputJson::type_error&) {
    fail(ErrorCode::invalid_argument, "tensor names and metadata must be UTF-8");
  }
}

void check_count(const TensorInfo& tensor, std::size_t count) {
  if (std::cmp_equal(tensor.element_count(), count)) return;
  fail(ErrorCode::invalid_argument, "tensor {} has {} elements, but the buffer has {}",
       io::excerpt(tensor.name), tensor.element_count(), count);
}

}  // namespace

Index TensorInfo::element_count() const {
  Index count = 1;
  for (const Index size : shape) {
    if (size < 0 || (size > 0 && count > max_matrix_elements / size)) {
      fail(ErrorCode::invalid_argument, "tensor {} has a negative size, or more than {} elements",
           io::excerpt(name), max_matrix_elements);
    }
    count *= size;
  }
  return count;
}

SafetensorsReader::SafetensorsReader(const std::filesystem::path& path) : file_(path) {
  const std::string text = read_header_text(file_);
  const std::uint64_t data_offset = length_bytes + text.size();
  Header header;
  std::uint64_t expected_bytes = 0;
  try {
    header = parse_header(text);
    expected_bytes = data_offset + check_layout(header.entries);
  } catch (const Error& error) {
    fail(ErrorCode::bad_file, "{} has a damaged header: {}", path.string(), error.what());
  }
  if (file_.size_bytes() != expected_bytes) {
    fail(ErrorCode::bad_file,
         "{} is {}: it has {} bytes, but its header describes {}; fetch or save it again", path.string(),
         file_.size_bytes() < expected_bytes ? "truncated" : "too long", file_.size_bytes(), expected_bytes);
  }
  metadata_ = std::move(header.metadata);
  for (Entry& entry : header.entries) {
    tensors_.push_back(std::move(entry.tensor));
    offsets_bytes_.push_back(data_offset + entry.begin);
  }
}

const TensorInfo* SafetensorsReader::find(std::string_view name) const {
  const auto found = std::ranges::lower_bound(tensors_, name, std::less{}, &TensorInfo::name);
  return found != tensors_.end() && found->name == name ? &*found : nullptr;
}

void SafetensorsReader::read(std::string_view name, std::span<float> values) const {
  const TensorInfo* const tensor = find(name);
  if (tensor == nullptr) fail(ErrorCode::bad_file, "{} has no tensor {}", path().string(), io::excerpt(name));
  const auto type = float_type(tensor->dtype);
  if (!type) {
    fail(ErrorCode::bad_file, "tensor {} in {} is {}, not F32, F16 or BF16", io::excerpt(name),
         path().string(), io::excerpt(tensor->dtype));
  }
  check_count(*tensor, values.size());
  io::read_floats(file_, offset_bytes(*tensor), *type, std::endian::little, values);
}

void SafetensorsReader::read_bf16(std::string_view name, std::span<Bf16> values) const {
  const TensorInfo* const tensor = find(name);
  if (tensor == nullptr || tensor->dtype != "BF16")
    fail(ErrorCode::bad_file, "{} has no BF16 tensor {}", path().string(), io::excerpt(name));
  check_count(*tensor, values.size());
  file_.read(offset_bytes(*tensor), std::as_writable_bytes(values));
}

SafetensorsWriter::SafetensorsWriter(const std::filesystem::path& path, std::vector<TensorInfo> tensors,
                                     const TensorMetadata& metadata)
    : file_(path), tensors_(std::move(tensors)) {
  std::string header = format_header(tensors_, metadata);
  // Spaces align the tensors, for readers that map the file.
  const std::uint64_t length = round_up(std::ssize(header), 8);
  if (length > max_safetensors_header_bytes) {
    fail(ErrorCode::invalid_argument, "the header of {} would take {} bytes: the limit is {}", path.string(),
         length, max_safetensors_header_bytes);
  }
  header.resize(length, ' ');
  file_.write(std::as_bytes(std::span(&length, 1)));
  file_.write(header);
}

void SafetensorsWriter::write(std::string_view name, std::span<const float> values) {
  write_next(name, "F32", values.size(), std::as_bytes(values));
}

void SafetensorsWriter::write_bf16(std::string_view name, std::span<const Bf16> values) {
  write_next(name, "BF16", values.size(), std::as_bytes(values));
}

void SafetensorsWriter::write_next(std::string_view name, std::string_view dtype, std::size_t count,
                                   std::span<const std::byte> bytes) {
  if (written_ == tensors_.size() || tensors_[written_].name != name) {
    fail(ErrorCode::invalid_argument, "tensor {} is out of turn: write each once, in the order declared",
         io::excerpt(name));
  }
  if (tensors_[written_].dtype != dtype) {
    fail(ErrorCode::invalid_argument, "tensor {} was declared as {}, not {}", io::excerpt(name),
         tensors_[written_].dtype, dtype);
  }
  check_count(tensors_[written_], count);
  file_.write(bytes);
  ++written_;
}

void SafetensorsWriter::commit() {
  if (written_ != tensors_.size()) {
    fail(ErrorCode::invalid_argument, "tensor {} was declared but not written",
         io::excerpt(tensors_[written_].name));
  }
  file_.commit();
}

}  // namespace xdna_gemm
