#include "src/cache/operand_cache.hpp"

#include <algorithm>
#include <ranges>
#include <shared_mutex>
#include <vector>

#include "src/front/operands.hpp"
#include "src/runtime/fork_guard.hpp"

namespace xdna_gemm::detail {
namespace {

// Of one matrix for one reader: it, its transpose, and as much again in blocks.
constexpr Index max_copies_of_matrix = 3;
constexpr std::size_t max_slots_of_matrix = 1024;

struct Listing {
  Range addresses;
  OperandCache::Held* held;
};

// The held matrices of every context, since one context's product may write what another keeps.
struct Registry {
  std::shared_mutex mutex;  // also for each cache's slots
  std::vector<Listing> listings;
  std::atomic<int> borrowed_count = 0;
};

Registry& registry() {
  static Registry* const everlasting = new Registry;  // a handle in a global may end after any static
  return *everlasting;
}

// The newest first. The caller holds the mutex.
auto held_near(InputView view) {
  return registry().listings | std::views::reverse |
         std::views::filter([touched = addresses_of(view)](const Listing& listing) {
           return listing.addresses.overlap(touched).size() > 0;
         }) |
         std::views::transform(&Listing::held);
}

}  // namespace

OperandCache::Held::Held(OperandCache& cache, InputView matrix, Changes changes)
    : cache_(cache), matrix_(with_contiguous_rows(matrix)), changes_(changes) {
  const std::scoped_lock lock(registry().mutex);
  registry().listings.push_back({addresses_of(matrix), this});
  registry().borrowed_count += changes_ != Changes::none ? 1 : 0;
  ++cache_.held_count_;
}

OperandCache::Held::~Held() {
  const ForkGuard whole;
  const std::scoped_lock lock(registry().mutex);
  std::erase_if(registry().listings, [&](const Listing& listing) { return listing.held == this; });
  registry().borrowed_count -= changes_ != Changes::none ? 1 : 0;
  --cache_.held_count_;
  if (std::ranges::any_of(slots_, [](const Slot& slot) { return slot.copy && slot.form.bytes > 0; }))
    cache_.limit_bytes_ = cache_.budget_bytes_;  // the device has room again
  for (Slot& slot : slots_) cache_.empty(slot);
}

void OperandCache::Held::mark_all_stale() {
  const std::shared_lock lock(registry().mutex);
  mark({{0, matrix_.rows()}, {0, matrix_.cols()}});
}

void OperandCache::Held::mark(const Block& changed) {
  for (const Slot& slot : slots_) {
    if (slot.copy) slot.copy->mark_stale(changed);
  }
}

Block OperandCache::Held::block_changed_by(InputView written) const {
  if (!may_overlap(written, matrix_)) return {};
  return locate(written, matrix_).value_or(Block{{0, matrix_.rows()}, {0, matrix_.cols()}});
}

Vigilance OperandCache::Held::vigilance() const {
  if (changes_ == Changes::unannounced) return Vigilance::converts_again;
  return changes_ == Changes::announced && cache_.checks_promises_ ? Vigilance::throws : Vigilance::trusts;
}

std::shared_ptr<Converted> OperandCache::find(InputView view, const Form& form,
                                              const std::function<std::unique_ptr<Converted>()>& make) {
  const std::shared_ptr<Copy> copy = held_count_ > 0 ? find_copy(view, form, make) : nullptr;
  if (!copy) return nullptr;
  copy->update();
  return {copy, copy->converted()};
}

void OperandCache::check(InputView view) {
  if (checks_promises_) find(view, {}, [] { return nullptr; });
}

std::shared_ptr<Copy> OperandCache::find_copy(InputView view, const Form& form,
                                              const std::function<std::unique_ptr<Converted>()>& make) {
  const std::scoped_lock lock(registry().mutex);
  for (Held* const held : held_near(view)) {
    if (&held->cache_ != this || (form.reader == Form::Reader::cpu && held->changes_ != Changes::none) ||
        (form.reader == Form::Reader::checker && held->vigilance() != Vigilance::throws))
      continue;
    const std::optional<Block> block = locate(view, held->matrix_);
    if (!block) continue;
    Slot& slot = slot_of(*held, *block, form);
    const std::uint64_t previous_use = std::exchange(slot.last_use, ++clock_);
    if (slot.copy || !make_room(form.bytes, previous_use)) return slot.copy;
    try {
      slot.copy = std::make_shared<Copy>(held->matrix_, *block, make(), held->vigilance(), threads_);
      bytes_ += form.bytes;
    } catch (const Error&) {
      limit_bytes_ = bytes_;
    }
    return slot.copy;
  }
  return nullptr;
}

OperandCache::Slot& OperandCache::slot_of(Held& held, const Block& block, const Form& form) {
  std::list<Slot>& slots = held.slots_;
  const auto found =
      std::ranges::find_if(slots, [&](const Slot& slot) { return slot.block == block && slot.form == form; });
  if (found != slots.end()) {
    slots.splice(slots.begin(), slots, found);
    return slots.front();
  }
  slots.push_front({block, form});
  Index elements = 0;
  std::size_t count = 0;
  slots.remove_if([&](Slot& slot) {
    if (slot.form.reader != form.reader) return false;
    elements += slot.block.elements();
    const bool goes = elements > max_copies_of_matrix * held.matrix_.rows() * held.matrix_.cols() ||
                      ++count > max_slots_of_matrix;
    if (goes) empty(slot);
    return goes;
  });
  return slots.front();
}

// Training takes its weights in a cycle, where the copy used longest ago is the next one needed. So only a
// copy that has lain unused since the newcomer's own previous use makes way for it.
bool OperandCache::make_room(std::size_t bytes, std::uint64_t unused_since) {
  if (bytes > limit_bytes_) return false;
  while (bytes_ > limit_bytes_ - bytes) {
    Slot* const idle = least_recent([&](const Slot& slot) { return slot.last_use < unused_since; });
    if (idle == nullptr) return false;
    empty(*idle);
  }
  return true;
}

OperandCache::Slot* OperandCache::least_recent(const std::function<bool(const Slot&)>& among) {
  Slot* least = nullptr;
  for (const Listing& listing : registry().listings) {
    if (&listing.held->cache_ != this) continue;
    for (Slot& slot : listing.held->slots_) {
      if (slot.copy && slot.form.bytes > 0 && among(slot) &&
          (least == nullptr || slot.last_use < least->last_use))
        least = &slot;
    }
  }
  return least;
}

void OperandCache::empty(Slot& slot) {
  if (std::exchange(slot.copy, nullptr)) bytes_ -= slot.form.bytes;
}

void OperandCache::mark_stale(InputView written) {
  if (registry().borrowed_count == 0 || written.empty()) return;
  const std::shared_lock lock(registry().mutex);
  for (Held* const held : held_near(written)) held->mark(held->block_changed_by(written));
}

void OperandCache::convert_now(InputView changed) {
  if (held_count_ == 0 || changed.empty()) return;
  std::vector<std::pair<std::shared_ptr<Copy>, Block>> work;
  {
    const std::shared_lock lock(registry().mutex);
    for (Held* const held : held_near(changed)) {
      // Only memory that the caller has just shown is read: the rest of a matrix may be in another's hands.
      const auto block = &held->cache_ == this && held->changes_ != Changes::none
                             ? locate(changed, held->matrix_)
                             : std::nullopt;
      for (const Slot& slot : held->slots_) {
        if (block && slot.copy) work.emplace_back(slot.copy, *block);
      }
    }
  }
  for (const auto& [copy, block] : work) copy->convert_within(block);
}

bool OperandCache::give_way() {
  const std::scoped_lock lock(registry().mutex);
  Slot* const slot = least_recent([](const Slot& any) { return any.form.reader == Form::Reader::npu; });
  if (slot == nullptr) return false;
  empty(*slot);
  limit_bytes_ = bytes_;
  return true;
}

void OperandCache::clear() {
  const std::scoped_lock lock(registry().mutex);
  for (const Listing& listing : registry().listings) {
    if (&listing.held->cache_ != this) continue;
    for (Slot& slot : listing.held->slots_) empty(slot);
  }
  limit_bytes_ = budget_bytes_;
}

}  // namespace xdna_gemm::detail
