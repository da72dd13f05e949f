// What every target asks of its parser.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace xdna_gemm::fuzz {

void require(bool holds, std::string_view property);

// The message of the Error that `action` throws, if it does. It must be short, and fit for a terminal and for
// Python. Any other exception passes through.
std::optional<std::string> refusal(const std::function<void()>& action);

// The figure that follows `label` in a refusal.
std::optional<std::uint64_t> figure_after(const std::optional<std::string>& message, std::string_view label);

bool same_bytes(std::span<const float> one, std::span<const float> other);

}  // namespace xdna_gemm::fuzz
