// The hardware contexts that one backend holds, each with its instruction streams. Both are scarce.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "backends/staged/driver.hpp"
#include "backends/staged/recent.hpp"

namespace xdna_gemm::staged {

class LoadedImage {
 public:
  explicit LoadedImage(std::unique_ptr<HardwareContext> context) : context_(std::move(context)) {}

  HardwareContext& context() const { return *context_; }

  // `make_words` is called only if the launch's stream is not at hand.
  SharedBuffer stream(Shape launch, const std::function<std::vector<std::uint32_t>()>& make_words) {
    if (const SharedBuffer* known = streams_.find(launch)) return *known;
    const std::vector<std::uint32_t> words = make_words();
    if (streams_.size() == max_streams) streams_.drop_oldest();
    const SharedBuffer buffer = context_->allocate_stream(std::ssize(words) * word_bytes);
    std::ranges::copy(words, static_cast<std::uint32_t*>(buffer->data()));
    buffer->sync_to_device(0, buffer->bytes());
    return streams_.add(launch, buffer);
  }

 private:
  // A training step has about 15. Each takes under 1 MiB of the driver's heap of 64.
  static constexpr Index max_streams = 48;

  RecentlyUsed<Shape, SharedBuffer> streams_;  // first, so that they outlive a launch that is still in flight
  std::unique_ptr<HardwareContext> context_;
};

class Contexts {
 public:
  // A family's name, and the one launch shape that the context serves, or 0x0x0 if it serves all.
  using Key = std::pair<std::string, Shape>;

  // The device's limit is for all processes together, so one context is left for the others.
  Contexts(std::unique_ptr<Driver> driver, const Device& device)
      : driver_(std::move(driver)), limit_(std::max(1, device.driver.hardware_contexts - 1)) {}

  Driver& driver() const { return *driver_; }
  LoadedImage* find(const Key& key) { return loaded_.find(key); }
  void drop(const Key& key) { loaded_.drop(key); }

  // Closes those that were used longest ago, if it must.
  LoadedImage& load(const Key& key, const Image& image) {
    if (loaded_.size() == limit_) loaded_.drop_oldest();
    for (;; loaded_.drop_oldest()) {
      try {
        return loaded_.add(key, LoadedImage(driver_->load(image)));
      } catch (const NoContextLeft&) {
        if (loaded_.size() == 0) throw;
      }
    }
  }

 private:
  std::unique_ptr<Driver> driver_;
  Index limit_;
  RecentlyUsed<Key, LoadedImage> loaded_;
};

}  // namespace xdna_gemm::staged
