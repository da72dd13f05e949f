#include "tests/stream/captured_streams.hpp"

#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>
#include <string>

#include "tests/support/reference_data.hpp"

namespace xdna_gemm::test {

std::optional<CapturedStream> captured_stream(std::string_view name) {
  const auto path = reference_data("schedules/" + std::string(name) + ".json");
  if (!path) return std::nullopt;
  const nlohmann::json json = nlohmann::json::parse(std::ifstream(*path));
  const auto shape = [&](const char* key) {
    return Shape{json.at(key).at(0), json.at(key).at(1), json.at(key).at(2)};
  };
  CapturedStream capture{.launch = shape("problem"),
                         .design = {.device = find_device(json.at("device").get<std::string>()),
                                    .tile = shape("tile"),
                                    .columns = json.at("columns"),
                                    .b_layout = BLayout::row},
                         .c_element_bytes = json.at("types").at(1) == "i32" ? 4 : 2};
  const auto append = [&](const nlohmann::json& line) {
    std::istringstream text(line.get<std::string>());
    for (std::uint32_t word = 0; text >> std::hex >> word;) capture.words.push_back(word);
  };
  append(json.at("instructions").at("header"));
  for (const nlohmann::json& op : json.at("instructions").at("ops")) append(op);
  return capture;
}

}  // namespace xdna_gemm::test
