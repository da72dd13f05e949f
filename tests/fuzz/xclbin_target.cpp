// The input is an xclbin.
#include "tests/fuzz/input_files.hpp"
#include "tests/fuzz/properties.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/support/xclbin_writer.hpp"
#include "xdna_gemm/xclbin.hpp"

namespace xdna_gemm::fuzz {
namespace {

const Design xclbin_designs[] = {
    {.columns = 1},
    {.device = npu2, .tile = {16, 16, 16}, .columns = 1, .format = Format::bfp16},
    {.columns = 2, .b_layout = BLayout::row, .c_buffers = 1},
    test::fused_design};

std::vector<std::string> xclbin_seeds() {
  std::vector<std::string> seeds;
  for (const Design& design : xclbin_designs)
    seeds.push_back(test::make_xclbin(design, default_placement(design)));
  return seeds;
}

bool run_xclbin(std::string_view input) {
  Xclbin xclbin;
  if (refusal([&] { xclbin = read_xclbin(scratch().file("in.xclbin", input)); })) return false;
  require(xclbin.readings.empty() != xclbin.why_not_gemm.empty(), "it is a GEMM, or says why not");
  require(!to_string(xclbin).empty(), "it has a description");
  if (!xclbin.readings.empty()) {
    require(xclbin.cores == 4 * xclbin.columns && std::ssize(xclbin.c) == xclbin.columns && !xclbin.a.empty(),
            "a GEMM's cores, columns and routes agree");
    const bool is_fused = xclbin.readings.front().dataflow == Dataflow::fused;
    require(std::ssize(xclbin.slots) == (is_fused ? xclbin.columns : 0), "only a fused GEMM has slots");
  }
  for (const KernelReading& reading : xclbin.readings)
    require(reading.tile == xclbin.readings.front().tile, "its readings share one tile");
  for (const Design& design : xclbin_designs) {
    refusal([&] { check_xclbin(xclbin, design); });
    refusal([&] { check_routes(xclbin, default_placement(design)); });
  }
  return true;
}

}  // namespace

const Target xclbin_target{"xclbin", xclbin_seeds, run_xclbin};

}  // namespace xdna_gemm::fuzz
