#include "gguf/export.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <set>

#include "common/helper.hpp"
#include "gguf/tensor_source.hpp"
#include "gguf/tokens.hpp"
#include "support/parse_json.hpp"
#include "xdna_gemm/file.hpp"

namespace finetune {
namespace {

using xdna_gemm::InputJson;

constexpr Index gguf_alignment_bytes = 32;
constexpr Index q8_block_values = 32;
constexpr Index values_per_request = 1 << 20;

// The helper, and a file in memory that it inherits, for what is too large for lines of JSON.
class GgufHelper {
 public:
  GgufHelper() {
    if (scratch_ < 0) fail_scratch();
  }
  GgufHelper(const GgufHelper&) = delete;
  GgufHelper& operator=(const GgufHelper&) = delete;
  ~GgufHelper() { ::close(scratch_); }

  InputJson ask(const InputJson& request) {
    InputJson reply;
    helper_.ask(request.dump(), [&](std::string_view line) { reply = InputJson::parse(line); });
    return reply;
  }

  // For a job that replaces what is in that file.
  std::string convert(InputJson request, std::span<const float> values = {}) {
    for (std::size_t done = 0; done < values.size_bytes();) {
      const std::span rest = std::as_bytes(values).subspan(done);
      const ssize_t written = ::pwrite(scratch_, rest.data(), rest.size(), static_cast<off_t>(done));
      if (written < 0) fail_scratch();
      done += written;
    }
    const std::string path = fmt::format("/dev/fd/{}", scratch_);
    request["path"] = path;
    ask(request);
    const xdna_gemm::InputFile result(path);
    return result.read(0, result.size_bytes());
  }

 private:
  [[noreturn]] static void fail_scratch() {
    fail(ErrorCode::io, "cannot pass a tensor to the Python helper: {}", std::strerror(errno));
  }

  int scratch_ = ::memfd_create("gguf", 0);
  xdna_gemm::cli::Helper helper_;
};

// Adds the tokenizer and the chat template to `metadata`. Returns the reply of modelfile().
InputJson describe_text(const ModelText& model, const std::string& file_name, GgufHelper& helper,
                        InputJson& metadata) {
  std::vector<Token> end_tokens = model.end_tokens();
  PromptForm prompts;
  const InputJson setup = model.chat.exists() ? xdna_gemm::parse_json(model.chat.setup()) : InputJson();
  if (model.chat.exists()) {
    end_tokens.insert(end_tokens.begin(), model.chat.end_of_turn());
    const InputJson chat = helper.ask({{"job", "chat_form"}, {"setup", setup}});
    prompts = {chat.at("sample"), true, chat.at("begin"), chat.at("end")};
    metadata["tokenizer.chat_template"] = chat.at("templates");
  }
  metadata.update(
      describe_for_gguf(read_vocabulary(model.folder), model.config.vocabulary, prompts, end_tokens));

  std::set<std::string> stops;
  for (const Token token : end_tokens) {
    if (const AddedToken* const added = model.tokenizer.find_added(token)) stops.insert(added->text);
  }
  const std::string begin = metadata[gguf_adds_begin_key] == true ? prompts.begin : "";
  return helper.ask(
      {{"job", "modelfile"}, {"file_name", file_name}, {"setup", setup}, {"begin", begin}, {"stops", stops}});
}

const char* stored_type(const GgufTensor& tensor, GgufType type) {
  if (tensor.stays_f32) return gguf_type_name(GgufType::f32);
  return gguf_type_name(type == GgufType::q8_0 && tensor.cols % q8_block_values != 0 ? GgufType::f16 : type);
}

InputJson header_request(const GgufModel& model, GgufType type) {
  InputJson tensors = InputJson::array();
  for (const GgufTensor& tensor : model.tensors) {
    InputJson shape = InputJson::array({tensor.part.size()});
    if (!tensor.is_vector) shape.push_back(tensor.cols);
    tensors.push_back({{"name", tensor.name}, {"shape", shape}, {"dtype", stored_type(tensor, type)}});
  }
  return {{"job", "gguf_header"},
          {"dtype", gguf_type_name(type)},
          {"metadata", model.metadata},
          {"tensors", tensors}};
}

// Returns the file's size.
std::uint64_t write_gguf(const GgufModel& model, GgufType type, TensorSource& source, GgufHelper& helper,
                         xdna_gemm::AtomicWriter& file, const std::function<void(double)>& progress) {
  std::uint64_t size_bytes = 0;
  const auto write = [&](const std::string& bytes) {
    file.write(bytes);
    size_bytes += bytes.size();
  };
  const auto align = [&] { write(std::string(-size_bytes % gguf_alignment_bytes, '\0')); };
  write(helper.convert(header_request(model, type)));
  align();

  double all_values = 0;
  double done_values = 0;
  for (const GgufTensor& tensor : model.tensors)
    all_values += static_cast<double>(tensor.part.size() * tensor.cols);
  for (const GgufTensor& tensor : model.tensors) {
    const Matrix<float> values = source.read(tensor);
    const Index step = std::max<Index>(values_per_request / tensor.cols, 1);
    for (Index row = tensor.part.begin; row < tensor.part.end; row += step) {
      const Index count = std::min(step, tensor.part.end - row) * tensor.cols;
      const InputJson request{{"job", "gguf_values"},
                              {"name", tensor.module},
                              {"count", count},
                              {"dtype", stored_type(tensor, type)}};
      write(helper.convert(request, values.values().subspan(row * tensor.cols, count)));
      progress((done_values += static_cast<double>(count)) / all_values);
    }
    align();
  }
  return size_bytes;
}

}  // namespace

const char* gguf_type_name(GgufType type) {
  return std::array{"f32", "f16", "q8_0"}[static_cast<std::size_t>(type)];
}

std::filesystem::path modelfile_beside(const std::filesystem::path& gguf) {
  return gguf.parent_path() / "Modelfile";
}

ExportReport export_gguf(const ModelText& model, const std::filesystem::path& out, GgufType type,
                         const std::function<void(double)>& progress) {
  if (find_invalid_utf8(out.string()))
    fail(ErrorCode::invalid_argument, "the output's name is not UTF-8, which Ollama needs: choose another");
  GgufModel described = describe_for_gguf(model.config);
  TensorSource source(model, described.tensors);
  GgufHelper helper;
  const InputJson for_ollama = describe_text(model, out.filename(), helper, described.metadata);

  ExportReport report{.context = described.context};
  if (described.context < model.config.positions) {
    report.notes.push_back(fmt::format(
        "The file gives the context as {} tokens, not {}, since llama.cpp computes a longer one differently",
        described.context, model.config.positions));
  }
  if (out.has_parent_path()) std::filesystem::create_directories(out.parent_path());
  xdna_gemm::AtomicWriter file(out);
  std::optional<xdna_gemm::AtomicWriter> modelfile;
  if (for_ollama.is_null()) {
    report.notes.emplace_back(
        "There is no Modelfile, since the chat template cannot be put in Ollama's form");
  } else {
    modelfile.emplace(report.modelfile.emplace(modelfile_beside(out))).write(for_ollama.get<std::string>());
  }
  report.size_bytes = write_gguf(described, type, source, helper, file, progress);
  file.commit();
  if (modelfile) modelfile->commit();
  return report;
}

}  // namespace finetune
