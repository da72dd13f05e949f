// A memory tile's descriptors, whose fields are those of aie-rt's xaiemlgbl_params.h.
#include <algorithm>

#include "src/stream/bit_field.hpp"
#include "xdna_gemm/registers.hpp"

namespace xdna_gemm {
namespace {

// Addresses and lock ids both count from the western neighbour's.
constexpr Index western_words = Device{}.memory_tile_bytes / word_bytes;

constexpr BitField buffer_length{"length", 0, 17};  // word 0
constexpr BitField packets_enabled{"packet flag", 31, 1};
constexpr BitField buffer_address{"address", 0, 19, -static_cast<int>(western_words)};  // word 1
constexpr BitField has_link{"chain flag", 19, 1};
constexpr BitField linked_descriptor{"next descriptor id", 20, 6};
constexpr BitField leading_zeros{"padding", 26, 6};
// Word 7. A value has seven bits with a sign, and to acquire -n is to wait for at least n and take them.
constexpr BitField acquired_lock{"lock id", 0, 8, -memory_tile_locks};
constexpr BitField acquired_value{"lock value", 8, 7};
constexpr BitField acquires{"acquire flag", 15, 1};
constexpr BitField released_lock{"lock id", 16, 8, -memory_tile_locks};
constexpr BitField released_value{"lock value", 24, 7};
constexpr BitField is_valid{"valid flag", 31, 1};
constexpr BitField lock_count{"count for a lock", 0, 6};

static_assert(buffer_address.count() - 1 == memory_address_mask);

}  // namespace

MemoryDescriptor decode_memory_descriptor(const DescriptorWords& words) {
  MemoryDescriptor descriptor{.address_words = buffer_address.get(words[1]),
                              .length = buffer_length.get(words[0]),
                              .valid = is_valid.get(words[7]) != 0};
  if (has_link.get(words[1]) != 0) descriptor.next = linked_descriptor.get(words[1]);
  const int taken = static_cast<int>(acquired_value.count()) - acquired_value.get(words[7]);
  const int given = released_value.get(words[7]);
  if (acquires.get(words[7]) != 0) descriptor.acquire = {acquired_lock.get(words[7]), taken};
  if (given != 0) descriptor.release = {released_lock.get(words[7]), given};
  const auto is_unusual = [](const std::optional<LockUse>& use) {
    return use && (use->count >= lock_count.count() || use->lock < 0 || use->lock >= memory_tile_locks);
  };
  descriptor.has_extras = packets_enabled.get(words[0]) != 0 || leading_zeros.get(words[1]) != 0 ||
                          std::any_of(&words[2], &words[7], [](std::uint32_t word) { return word != 0; }) ||
                          is_unusual(descriptor.acquire) || is_unusual(descriptor.release);
  return descriptor;
}

DescriptorWords encode_memory_descriptor(const MemoryDescriptor& descriptor) {
  if (descriptor.has_extras)
    fail(ErrorCode::invalid_argument, "a memory tile's loops, padding and packets cannot be encoded");
  DescriptorWords words{buffer_length.put(descriptor.length),
                        buffer_address.put(descriptor.address_words) |
                            has_link.put(descriptor.next.has_value()) |
                            linked_descriptor.put(descriptor.next.value_or(0))};
  words[7] = is_valid.put(descriptor.valid);
  if (const auto& use = descriptor.acquire) {
    words[7] |= acquires.put(1) | acquired_lock.put(use->lock) |
                acquired_value.put(acquired_value.count() - lock_count.put(use->count));
  }
  if (const auto& use = descriptor.release)
    words[7] |= released_lock.put(use->lock) | released_value.put(lock_count.put(use->count));
  return words;
}

}  // namespace xdna_gemm
