// What a test and the stand-in driver share. It is a mapped file, so the driver may be in another process.
#pragma once

#include <sys/resource.h>

#include <cstdint>
#include <filesystem>
#include <memory>

#include "xdna_gemm/shape.hpp"

namespace xdna_gemm::stand_in {

// Names a folder that holds the machine's sys/ and dev/, and the panel's file.
inline constexpr const char* folder_variable = "XDNA_GEMM_STAND_IN";

enum class Failure {
  none,
  never_finishes,  // the host's wait expires, and the command stays in flight
  finishes_late,   // likewise, but it writes its C and ends once the host has submitted another
  watchdog,        // the driver ends the command as TIMEOUT
  error_state,
  abort_state,
  writes_nothing,  // but is reported as COMPLETED
};

struct Panel {
  // The test sets these.
  int device = 0;  // in devices()
  int free_contexts = 0;
  rlim_t memlock_bytes = RLIM_INFINITY;
  Failure failure = Failure::none;
  Index first_failing_run = 0;  // as `runs` counts them, from 0
  Index failing_runs = 0;
  Index interruptions = 0;  // so many more waits end with EINTR

  // The driver counts these.
  Index contexts_made = 0;
  Index contexts_open = 0;
  Index most_contexts_open = 0;
  Index runs = 0;
  Index most_in_flight = 0;  // on one context
  Index failed_runs = 0;
  Index last_stream_words = 0;
  Index synced_bytes = 0;
  Index buffers_made = 0;
  Index buffer_bytes = 0;  // of those that exist now, apart from the heap
  Index misuses = 0;       // each is explained on stderr
};

// Creates the file if the folder has none.
std::shared_ptr<Panel> map_panel(const std::filesystem::path& folder);

}  // namespace xdna_gemm::stand_in
