// A JSON object whose long lists are printed an item to a line, so that none is ever held as JSON whole.
#pragma once

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <utility>

namespace xdna_gemm::cli {

class StreamedJson {
 public:
  // `head` holds the first fields: at least one.
  explicit StreamedJson(const nlohmann::ordered_json& head) {
    std::string opening = head.dump();
    opening.pop_back();
    fmt::print("{}", opening);
  }

  template <class Items, class PrintItem>
  StreamedJson& printed_list(std::string_view key, const Items& items, PrintItem print_item) {
    fmt::print(",\n\"{}\":[", key);
    std::string_view separator = "\n";
    for (const auto& item : items) {
      fmt::print("{}", std::exchange(separator, ",\n"));
      print_item(item);
    }
    fmt::print("]");
    return *this;
  }

  template <class Items, class ToJson>
  StreamedJson& list(std::string_view key, const Items& items, ToJson to_json) {
    return printed_list(key, items, [&](const auto& item) { fmt::print("{}", to_json(item).dump()); });
  }

  void close() { fmt::print("}}"); }
};

}  // namespace xdna_gemm::cli
