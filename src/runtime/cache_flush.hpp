// The NPU does not see the CPU's caches, so a sync in either direction is a flush. XRT's own uses CLFLUSH,
// each of which waits for the one before it. CLFLUSHOPT has the same effect, once it is fenced.
#pragma once

#include "xdna_gemm/shape.hpp"

namespace xdna_gemm {

// Whether the CPU has CLFLUSHOPT, as every Ryzen does.
bool can_flush_cache();

// Writes the lines back to main memory and drops them, between two full fences. Without can_flush_cache(),
// nothing.
void flush_from_cache(const void* memory, Index bytes);

// For memory that the CPU will not read. Where it is aligned, its lines are neither fetched nor left in the
// cache. Other threads see them after end_copies_past_cache().
void copy_past_cache(const void* from, void* to, Index bytes);
void end_copies_past_cache();

}  // namespace xdna_gemm
