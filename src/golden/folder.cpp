// A golden folder on the disk.
#include "src/manifest/json_field.hpp"
#include "support/plan_json.hpp"
#include "xdna_gemm/arithmetic.hpp"
#include "xdna_gemm/golden.hpp"
#include "xdna_gemm/npy.hpp"

namespace xdna_gemm {
namespace {

constexpr int golden_version = 1;
constexpr std::string_view description_name = "golden.json";
constexpr std::uint64_t max_description_bytes = 1 << 16;

constexpr std::array<std::pair<Operand, Matrix<float> Golden::*>, 3> matrices{
    {{Operand::a, &Golden::a}, {Operand::b, &Golden::b}, {Operand::c, &Golden::c}}};

std::string file_name(Operand operand, std::string_view ending) {
  return fmt::format("{}.{}", to_string(operand), ending);
}

Shape shape_in(const JsonField& field) {
  const std::vector<JsonField> sizes = field.tuple(3);
  return {sizes[0].integer(), sizes[1].integer(), sizes[2].integer()};
}

DeviceBuffers parse_description(std::string_view text) {
  const JsonField root = JsonField::parse(text);
  if (const Index found = root["version"].integer(); found != golden_version)
    fail(ErrorCode::bad_file, "it is version {}, and this release reads {}: upgrade", found, golden_version);
  DesignFlags flags;
  for (const DesignOption& option : design_options()) {
    const JsonField field = root["design"][option.name];
    using enum DesignOption::Type;
    flags.given[std::string(option.name)] = option.type == number  ? std::to_string(field.integer())
                                            : option.type == shape ? to_string(shape_in(field))
                                                                   : field.text();
  }
  const DeviceBuffers buffers{shape_in(root["problem"]), reference_design(flags),
                              parse_element_type(root["c_type"].text())};
  buffers.padded();
  return buffers;
}

// Users give their own matrices the same names.
void refuse_foreign_files(const std::filesystem::path& folder) {
  std::error_code ignored;  // writing reports it
  if (std::filesystem::exists(folder / description_name, ignored)) return;
  for (const auto& [operand, matrix] : matrices) {
    for (const char* ending : {"npy", "bin"}) {
      if (const auto file = folder / file_name(operand, ending); std::filesystem::exists(file, ignored))
        fail(ErrorCode::invalid_argument, "{} is not golden data: move it, or choose another folder",
             file.string());
    }
  }
}

}  // namespace

void write_golden(const std::filesystem::path& folder, const Golden& golden) {
  const DeviceBuffers& buffers = golden.buffers;
  const ArithmeticInfo& arithmetic = describe(arithmetic_of(buffers.design));
  OrderedJson json{{"version", golden_version},
                   {"problem", buffers.problem},
                   {"padded", buffers.padded()},
                   {"design", buffers.design},
                   {"c_type", to_string(buffers.c_type)},
                   {"arithmetic", {{"name", arithmetic.name}, {"evidence", to_string(arithmetic.evidence)}}}};
  refuse_foreign_files(folder);
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) fail(ErrorCode::io, "cannot write to the folder {}: {}", folder.string(), error.message());
  // With an empty description, a folder that is half written cannot be read, but can be written again.
  write_file(folder / description_name, "{}\n");
  for (const auto& [operand, matrix] : matrices) {
    const std::vector<std::byte> bytes = buffers.pack(operand, golden.*matrix);
    AtomicWriter writer(folder / file_name(operand, "bin"));
    writer.write(bytes);
    writer.commit();
    write_npy(folder / file_name(operand, "npy"), golden.*matrix);
    json["operands"][std::string(to_string(operand))] = {{"npy", file_name(operand, "npy")},
                                                         {"bin", file_name(operand, "bin")},
                                                         {"bytes", bytes.size()},
                                                         {"layout", buffers.layout(operand)}};
  }
  write_file(folder / description_name, json.dump(2) + '\n');
}

Golden read_golden(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / description_name;
  const std::string text = read_file(path, max_description_bytes);
  Golden golden{io::blame_file(path, [&] { return parse_description(text); })};
  for (const auto& [operand, matrix] : matrices)
    golden.*matrix = read_npy(folder / file_name(operand, "npy"));
  const Shape problem = golden.buffers.problem;
  if (Shape{golden.a.rows(), golden.a.cols(), golden.b.cols()} != problem ||
      Shape{golden.c.rows(), golden.b.rows(), golden.c.cols()} != problem) {
    fail(ErrorCode::bad_file, "the .npy files in {} are not those of {}, as {} says: write the folder again",
         folder.string(), to_string(problem), description_name);
  }
  return golden;
}

}  // namespace xdna_gemm
