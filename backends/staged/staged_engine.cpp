#include "backends/staged/staged_engine.hpp"

#include <deque>
#include <mutex>

#include "backends/staged/launcher.hpp"
#include "xdna_gemm/family.hpp"

namespace xdna_gemm::staged {
namespace {

Manifest manifest_of(const detail::Settings& settings) {
  if (settings.manifest) return *settings.manifest;
  Manifest manifest;
  manifest.families.push_back({.name = "default", .design = settings.design});
  return manifest;
}

class StagedEngine final : public detail::Engine {
 public:
  StagedEngine(const detail::Settings& resolved, std::unique_ptr<Driver> driver)
      : Engine(resolved),
        manifest_(manifest_of(resolved)),
        chooser_(manifest_, resolved.family_selection),
        host_(resolved.target, resolved.threads),
        contexts_(std::move(driver), resolved.design.device),
        launcher_(contexts_.driver(), host_, *resolved.cache, mutex_) {
    for (const Family& family : manifest_.families) families_.emplace_back(manifest_, family, contexts_);
    families_[chooser_.first_enabled()].array.warm_up();
  }

  void multiply(const detail::Product& product) override { wait(*submit(product)); }

  // Calls take turns, as there is one device.
  std::shared_ptr<detail::InFlight> submit(const detail::Product& product) override {
    const std::scoped_lock lock(mutex_);
    const std::size_t index = chooser_.choose(product.shape());
    const std::shared_ptr<Job> job =
        launcher_.submit(families_[index].array, product,
                         make_plan(product.shape(), manifest_.families[index], manifest_.toolchain));
    ++families_[index].products;
    latest_ = index;
    return job;
  }

  void wait(detail::InFlight& product) override {
    const std::scoped_lock lock(mutex_);
    launcher_.wait(static_cast<Job&>(product));
  }

  void clear_way_for(const detail::Product& next) override {
    const std::scoped_lock lock(mutex_);
    launcher_.clear_way_for(next);
  }

  Counters counters() const override { return {.npu = launcher_.counters()}; }
  double padding_flops() const override { return launcher_.padding_flops(); }

  std::size_t scratch_bytes() const override {
    const std::scoped_lock lock(mutex_);
    return launcher_.scratch_bytes();
  }

  std::vector<FamilyUse> families_used() const override {
    const std::scoped_lock lock(mutex_);
    std::vector<FamilyUse> uses;
    for (std::size_t i = 0; i < families_.size() && settings.manifest; ++i) {
      if (families_[i].products > 0)
        uses.push_back({manifest_.families[i].name, families_[i].products, i == latest_});
    }
    return uses;
  }

 private:
  struct Running {
    Running(const Manifest& manifest, const Family& family, Contexts& contexts)
        : array(manifest, family, contexts) {}

    Array array;
    Index products = 0;
  };

  mutable std::recursive_mutex mutex_;
  const Manifest manifest_;
  FamilyChooser chooser_;
  Host host_;
  Contexts contexts_;
  std::deque<Running> families_;
  Launcher launcher_;
  std::size_t latest_ = 0;
};

}  // namespace

std::shared_ptr<detail::Engine> make_engine(const detail::Settings& settings,
                                            std::unique_ptr<Driver> driver) {
  return std::make_shared<StagedEngine>(settings, std::move(driver));
}

}  // namespace xdna_gemm::staged
