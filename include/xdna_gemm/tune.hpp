// Ranks the legal designs for some products by their estimated time (cost.hpp).
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "xdna_gemm/cost.hpp"
#include "xdna_gemm/export.h"
#include "xdna_gemm/manifest.hpp"

namespace xdna_gemm {

// The parts of the starting design that tuning must leave alone, beside its device, format and rounding.
struct KeptChoices {
  bool tile = false;
  bool columns = false;
  bool b_layout = false;
  bool c_buffers = false;
  bool dataflow = false;
};

struct TuneOptions {
  ManifestOptions start = {};  // only designs that make_manifest accepts with these options are ranked
  KeptChoices keep = {};
  std::size_t count = 10;  // how many to return, at most
};

struct RankedDesign {
  Design design;
  Estimate estimate;  // for all the products, each as often as its roles say, or once if it has none
  Index launches = 0;
};

struct Tuning {
  RankedDesign start;
  std::vector<RankedDesign> best;  // the quickest first; never empty
  Index legal_designs = 0;
};

// A cut of K changes the rounding, so a design is passed over if it cuts a K that the starting one does not.
// Throws if make_manifest would refuse the starting design, or if there is no work.
XDNA_GEMM_API Tuning tune_designs(std::span<const ProblemRequest> requests, const TuneOptions& options = {});

}  // namespace xdna_gemm
