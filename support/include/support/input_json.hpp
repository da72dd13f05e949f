// The tree that holds a user's JSON: nlohmann's, but freed without allocating.
//
// nlohmann::json's destructor first moves every value to a list of its own. When memory has just run out,
// that throws inside a destructor, and the process aborts where it should have refused the file.
#pragma once

#include <nlohmann/json.hpp>

namespace xdna_gemm {

// This makes the tree a type of our own, so that no other user of nlohmann::json is affected.
template <class T, class Enable>
struct InputJsonSerializer : nlohmann::adl_serializer<T, Enable> {};

using InputJson = nlohmann::basic_json<std::map, std::vector, std::string, bool, std::int64_t, std::uint64_t,
                                       double, std::allocator, InputJsonSerializer>;

}  // namespace xdna_gemm

// It recurses, so every parser must limit the nesting.
template <>
inline void xdna_gemm::InputJson::json_value::destroy(value_t type) {
  if (type == value_t::object) delete object;
  if (type == value_t::array) delete array;
  if (type == value_t::string) delete string;
  if (type == value_t::binary) delete binary;
}
