// The registers that an xclbin sets. The layers around them are the xclbin, its partition, a PDI and a CDO.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string_view>

#include "xdna_gemm/registers.hpp"

namespace xdna_gemm::xclbin {

inline constexpr std::string_view magic{"xclbin2\0", 8};

struct Tile {
  int column = 0;
  int row = 0;
  friend auto operator<=>(const Tile&, const Tile&) = default;
};

inline constexpr int shim_row = 0;
inline constexpr int memory_row = memory_tile_row;

struct Configuration {
  int partition_columns = 0;
  std::set<Tile> programmed_cores;
  std::map<std::uint32_t, std::uint32_t> registers;  // of the DMAs and the stream switches, by address

  std::optional<std::uint32_t> find(Tile tile, std::uint32_t offset) const {
    if (tile.column < 0 || tile.row < 0) return std::nullopt;
    const auto found = registers.find(join_address({tile.column, tile.row, offset}));
    return found == registers.end() ? std::nullopt : std::optional(found->second);
  }
};

// The bytes are untrusted, and start with the magic. Throws ErrorCode::bad_file.
Configuration read_configuration(std::string_view file);

}  // namespace xdna_gemm::xclbin
