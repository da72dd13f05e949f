// The input is a safetensors file, or what write_safetensors takes.
#include "tests/fuzz/input_files.hpp"
#include "tests/fuzz/properties.hpp"
#include "tests/fuzz/target.hpp"
#include "xdna_gemm/safetensors.hpp"

namespace xdna_gemm::fuzz {
namespace {

std::vector<std::string> safetensors_seeds() {
  const char* const sample = XDNA_GEMM_SOURCE_DIR "/tests/io/data/mixed.safetensors";
  return {contents_of(sample), safetensors_input(sample),
          R"({"__metadata__":null,"a":{"dtype":"F16","shape":[2,0],"data_offsets":[0,0]}})",
          R"({"a":{"dtype":"BF16","shape":[40000],"data_offsets":[0,80000]}})"};
}

std::vector<float> values_of(const SafetensorsReader& reader, const TensorInfo& tensor) {
  std::vector<float> values(tensor.element_count());
  reader.read(tensor.name, values);
  return values;
}

bool run_safetensors(std::string_view input) {
  const std::filesystem::path file = scratch().file("in.safetensors", input);
  if (refusal([&] { const SafetensorsReader as_given(file); }) && !write_safetensors("in.safetensors", input))
    return false;
  const SafetensorsReader reader(file);
  std::vector<TensorInfo> readable;
  for (const TensorInfo& tensor : reader.tensors()) {
    require(reader.find(tensor.name) == &tensor, "a listed tensor is found");
    if (tensor.dtype == "F32" || tensor.dtype == "F16" || tensor.dtype == "BF16") {
      readable.push_back({tensor.name, tensor.shape});
    } else {
      require(refusal([&] { reader.read(tensor.name, {}); }).has_value(), "other types are refused");
    }
  }
  SafetensorsWriter writer(scratch() / "out.safetensors", readable, reader.metadata());
  for (const TensorInfo& tensor : readable) writer.write(tensor.name, values_of(reader, tensor));
  writer.commit();

  const SafetensorsReader again(scratch() / "out.safetensors");
  require(again.metadata() == reader.metadata(), "metadata survives writing and reading");
  for (const TensorInfo& tensor : readable) {
    const TensorInfo* const found = again.find(tensor.name);
    require(found != nullptr && found->shape == tensor.shape &&
                same_bytes(values_of(again, tensor), values_of(reader, tensor)),
            "a tensor survives writing and reading");
  }
  return true;
}

}  // namespace

const Target safetensors_target{"safetensors", safetensors_seeds, run_safetensors, true};

}  // namespace xdna_gemm::fuzz
